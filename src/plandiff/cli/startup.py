"""This module starts the worker processes and the gate, for the commands that run cases."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plandiff.cli.console import progress
from plandiff.cli.options import SideOptions
from plandiff.errors import UsageError

if TYPE_CHECKING:
    from plandiff.cases.project import Side
    from plandiff.gate.main import Gate
    from plandiff.runtime.pool import Pool


@contextmanager
def warm_pool(paths: Sequence[Path], sides: SideOptions) -> Iterator["Pool"]:
    """Yield a pool of workers that is already warming up for the first path's project.

    The SDKs take seconds to import, so the workers start before the command reads or imports
    anything else. With no paths, no worker is started ahead. The pool is closed on exit.
    """
    from plandiff.cases.settings import load_project
    from plandiff.runtime.pool import EnvironmentOptions, Pool

    sdks: dict[Side, str | None] = {"old": sides.old_sdk, "modern": sides.modern_sdk}
    with Pool(EnvironmentOptions(sides.python, sdks, sides.old_ref), progress) as pool:
        # A mistake in the settings is reported later, when the cases load, with all the others.
        with suppress(UsageError):
            if paths and paths[0].exists():
                pool.warm_up(load_project(paths[0] if paths[0].is_dir() else paths[0].parent))
        yield pool


@contextmanager
def open_gate(paths: Sequence[Path], sides: SideOptions, **options: Any) -> Iterator["Gate"]:
    """Yield a `Gate`, which runs and judges cases, on a pool from `warm_pool`.

    `options` are fields of the gate's `Options`. The gate and the pool are closed on exit.
    """
    with warm_pool(paths, sides) as pool:
        from plandiff.gate.main import Gate
        from plandiff.gate.options import Options, core_count

        with closing(Gate(pool, Options(jobs=core_count(), **options))) as gate:
            yield gate
