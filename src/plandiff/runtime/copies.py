"""Where a side finds the user's code: in place, in a commit, or in a program's own copy of it."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache, cached_property
from pathlib import Path

from plandiff import git, temporary
from plandiff.cases import notebooks, stored
from plandiff.cases.case import Case, Reference, Run
from plandiff.cases.paths import shown
from plandiff.cases.project import SIDES, Side
from plandiff.errors import UsageError
from plandiff.runtime import snapshots
from plandiff.runtime.commits import Checkout, check_out
from plandiff.runtime.jobs import Placement
from plandiff.runtime.snapshots import Snapshot
from plandiff.trace import BlindSpot
from plandiff.worker.run.isolation import copies, relocated


def root_of(case: Case, run: Run) -> Path:
    """The folder of the settings or else of the case, widened to hold the programs."""
    entries = [entry for side in SIDES if (entry := run.code(side).entry)]
    folders = [entry.folder for entry in entries if entry.kind == "file"]
    own = os.path.dirname(case.project.file or os.path.realpath(case.path))
    return Path(os.path.commonpath([own, *folders, *filter(None, [run.cwd])]))


class Copies:
    """Each is made once, so that all runs see the same files whatever is saved meanwhile."""

    def __init__(self, old_ref: str | None) -> None:
        self._old_ref = old_ref
        self._cleanup = ExitStack()
        self._numbers = itertools.count()
        self._cases: set[Path] = set()
        self._top_of = cache(self._find_top)
        self._check_out = cache(lambda top, ref: check_out(top, ref, self._new_folder()))
        self._checked: set[str] = set()
        self._snapshot = cache(self._take_snapshot)
        self._dotenv = cache(self._write_dotenv)
        self._cells = cache(notebooks.read_cells)

    def close(self) -> None:
        self._cleanup.close()

    def ref_for(self, case: Case) -> str | None:
        return self._old_ref or case.project.old_ref

    def checkout(self, case: Case, side: Side) -> Checkout | None:
        if side == "modern" or not (ref := self.ref_for(case)):
            return None
        return self._check_out(self._top_of((case.project.file or case.path).parent), ref)

    def prepare(self, selection: Iterable[tuple[Case, Run]], sides: Sequence[Side]) -> None:
        """Make them all now, so that a missing file is told of before any run."""
        runs = [
            (case, run) for case, run in selection if run.kind.runs_in_a_copy or self.ref_for(case)
        ]
        for path in {case.path.resolve() for case, _ in runs}:
            self._cases |= {path, *(stored.beside(path, kind) for kind in stored.KINDS)}
        for (case, run), side in itertools.product(runs, sides):
            if checkout := self.checkout(case, side):
                self._check_commit(checkout, case, run)
                # These are written for the case, and so are often newer than the commit.
                for reference in filter(None, [run.old.flow, run.old.kernel, run.old.observe]):
                    if reference.kind == "file":
                        checkout.borrow(Path(reference.location))
            if run.kind.runs_in_a_copy:
                self._check_entry(case, run, side)

    def placement(self, case: Case, run: Run, side: Side, folder: str) -> Placement:
        """Return where one side of a run finds its code and files. `folder` is its scratch."""
        placement = Placement(folder)
        if run.kind.runs_in_a_copy:
            placement = self._in_project_copy(case, run, side, folder)
        if checkout := self.checkout(case, side):
            placement = replace(
                placement,
                moved=[*placement.moved, (str(checkout.top), str(checkout.folder))],
                foreign=str(checkout.top),
                changed_files=dict(self._ways_to_changed_files(checkout, folder, case, run)),
            )
        return placement

    def _in_project_copy(self, case: Case, run: Run, side: Side, folder: str) -> Placement:
        root, entry = root_of(case, run), run.code(side).entry
        assert entry is not None
        snapshot = self._project(case, root, side)
        files = {".": str(snapshot.folder)}
        for name, entries in run.dotenv.items():
            if not (snapshot.folder / name).exists():
                files[name] = str(self._dotenv(tuple(entries.items())))
        start, cells = str(root), []
        if run.code(side).style == "notebook":
            start, cells = entry.folder, self._cells(self._file(case, run, side), entry.location)
        moved = [(str(root), folder)]
        return Placement(folder, moved, files, relocated(str(run.cwd or start), moved), cells)

    def blind_spots(self, case: Case, run: Run, side: Side) -> list[BlindSpot]:
        if (
            run.kind.runs_in_a_copy
            and self._project(case, root_of(case, run), side).lacks_hidden_folders
        ):
            detail = "ran without the project's hidden folders, which are past the limit of a copy"
            return [BlindSpot(kind="file", detail=f"{detail}; name the large ones in `leave_out`")]
        return []

    def _ways_to_changed_files(
        self, checkout: Checkout, folder: str, case: Case, run: Run
    ) -> Iterator[tuple[str, str]]:
        """Yield each path at which the old side would find today's version of a changed file.

        Each comes with the name by which a message is to call that file.
        """
        real_files = {file: file for file in checkout.changed}
        if run.kind.runs_in_a_copy:
            linked = self._project(case, root_of(case, run), "old").linked
            real_files |= {Path(folder, name): real for name, real in linked.items()}
        given = {place: str(source) for place, source in run.files.items()}
        real_files |= {place: file.resolve() for file, place in copies(given, folder)}
        for path, real in real_files.items():
            if real in checkout.changed:
                yield str(path), real.relative_to(checkout.top).as_posix()

    def _check_commit(self, checkout: Checkout, case: Case, run: Run) -> None:
        """Refuse a commit that lacks the old code, since today's would then run on both sides."""
        folders = [root := root_of(case, run), *case.project.pythonpath]
        if (key := repr((checkout, folders, run.old))) in self._checked:
            return
        self._checked.add(key)
        plugins = [plugin.use for plugin in run.old.plugins.values()]
        for reference in filter(None, [run.old.entry, *plugins]):
            for file in _files_for(reference, folders):
                # Only an ignored file is in the checkout without being in the commit.
                is_todays = checkout.place_of(file).resolve() == file.resolve()
                if is_todays and file.is_relative_to(checkout.top) and file.is_file():
                    problem = f"there is no file {shown(file)} in the commit {self.ref_for(case)}"
                    raise UsageError(f"{case.path}:{run.line}: {problem}")
        is_module = run.old.entry is not None and run.old.entry.kind == "module"
        if is_module and not any(map(checkout.has_code_in, folders)):
            raise UsageError(
                f"the commit {self.ref_for(case)} has no code in {root}, so it is not the old app. "
                "Give `ref` under [old] a commit that has the app as it was before the port."
            )

    def _check_entry(self, case: Case, run: Run, side: Side) -> None:
        entry = run.code(side).entry
        assert entry is not None
        self._project(case, root_of(case, run), side)
        if entry.kind == "file" and not (file := self._file(case, run, side)).is_file():
            checkout = self.checkout(case, side)
            where = f" in the commit {self.ref_for(case)}" if checkout else ""
            if (checkout.place_of if checkout else Path)(Path(entry.location)).is_file():
                where = " in the project's copy, which lacks environments and `leave_out`"
            name = shown(Path(entry.location))
            raise UsageError(f"{case.path}:{run.line}: there is no file {name}{where}")
        if entry.is_notebook:
            self._cells(file, entry.location)

    def _file(self, case: Case, run: Run, side: Side) -> Path:
        root, entry = root_of(case, run), run.code(side).entry
        assert entry is not None
        return self._project(case, root, side).folder / os.path.relpath(entry.location, root)

    def _project(self, case: Case, root: Path, side: Side) -> Snapshot:
        return self._snapshot(root, self.checkout(case, side), case.project.leave_out)

    def _take_snapshot(
        self, root: Path, checkout: Checkout | None, patterns: tuple[str, ...]
    ) -> Snapshot:
        def is_left_out(path: Path) -> bool:
            names = path.name, path.as_posix()
            is_named = any(fnmatch(n, p.strip("/")) for p in patterns for n in names)
            return is_named or root / path in self._cases

        if checkout and not root.is_relative_to(checkout.top):
            raise UsageError(f"the program's folder, {root}, is not in the repository of its case")
        source, folder = checkout.place_of(root) if checkout else root, self._new_folder()
        try:
            source.mkdir(parents=True, exist_ok=True)
            return snapshots.take(source, folder, is_left_out, root)
        except OSError as error:
            raise UsageError(
                f"cannot copy {error.filename} for the program: {error.strerror}.\n"
                "Name it under `leave_out` in plandiff.toml."
            ) from error

    def _write_dotenv(self, entries: tuple[tuple[str, str], ...]) -> Path:
        snapshots.write_dotenv(file := self._new_folder(), dict(entries))
        return file

    def _find_top(self, folder: Path) -> Path:
        try:
            return git.top_of(folder)
        except git.GitError as error:
            raise UsageError(f"the old code is to come from a commit, but: {error}") from error

    def _new_folder(self) -> Path:
        return self._scratch / str(next(self._numbers))

    @cached_property
    def _scratch(self) -> Path:
        return self._cleanup.enter_context(temporary.folder())


def _files_for(reference: Reference, folders: Sequence[Path]) -> list[Path]:
    """Return the files that a reference to code may stand for."""
    if reference.kind != "module":
        return [Path(reference.location)]
    places = [folder.joinpath(*reference.location.split(".")) for folder in folders]
    endings = ".py", f"{os.sep}__init__.py", f"{os.sep}__main__.py"
    return [Path(f"{place}{ending}") for place in places for ending in endings]
