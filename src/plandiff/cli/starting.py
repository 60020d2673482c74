"""What every command that runs cases does first."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plandiff.cli.console import progress
from plandiff.cli.options import Sides
from plandiff.errors import UsageError

if TYPE_CHECKING:
    from plandiff.cases.project import Side
    from plandiff.gate.main import Gate
    from plandiff.runtime.pool import Pool


@contextmanager
def warm_pool(paths: Sequence[Path], chosen: Sides) -> Iterator["Pool"]:
    """The SDKs take seconds to import, so that begins before anything else is read or imported."""
    from plandiff.cases.settings import load_project
    from plandiff.runtime.pool import Choices, Pool

    sdks: dict[Side, str | None] = {"old": chosen.old_sdk, "modern": chosen.modern_sdk}
    with Pool(Choices(chosen.python, sdks, chosen.old_ref), progress) as pool:
        # Loading the cases meets the same mistake, and lists it with all the others.
        with suppress(UsageError):
            if paths and paths[0].exists():
                pool.warm_up(load_project(paths[0] if paths[0].is_dir() else paths[0].parent))
        yield pool


@contextmanager
def open_gate(paths: Sequence[Path], chosen: Sides, **options: Any) -> Iterator["Gate"]:
    with warm_pool(paths, chosen) as pool:
        from plandiff.gate.main import Gate
        from plandiff.gate.options import Options, cores

        with closing(Gate(pool, Options(jobs=cores(), **options))) as gate:
            yield gate
