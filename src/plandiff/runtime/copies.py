"""Decide where each side finds the user's code, and make the copies that this needs.

A plan or a flow uses the code in place. A whole program runs in a copy of its project. If the old
side's code is to come from a commit, that side reads a checkout of the commit.
"""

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
from plandiff.cases.paths import display_path
from plandiff.cases.project import SIDES, Side
from plandiff.errors import UsageError
from plandiff.runtime import snapshots
from plandiff.runtime.commits import Checkout, check_out
from plandiff.runtime.jobs import Placement
from plandiff.runtime.snapshots import Snapshot
from plandiff.trace import BlindSpot
from plandiff.worker.run.isolation import files_to_copy, relocate_path


def project_root_of(case: Case, run: Run) -> Path:
    """Return the project folder that is copied for a run.

    This is the folder of the settings file, or else of the case, widened until it also holds both
    sides' programs and the run's working folder.
    """
    entries = [entry for side in SIDES if (entry := run.code(side).entry)]
    program_folders = [entry.folder for entry in entries if entry.kind == "file"]
    project_folder = os.path.dirname(case.project.file or os.path.realpath(case.path))
    folders: list[str | Path] = [project_folder, *program_folders]
    if run.cwd:
        folders.append(run.cwd)
    return Path(os.path.commonpath(folders))


def matches_leave_out(path: Path, patterns: Sequence[str]) -> bool:
    """Check whether a `leave_out` pattern matches a path from the project's folder, or its name."""
    names = path.name, path.as_posix()
    return any(fnmatch(name, pattern.strip("/")) for pattern in patterns for name in names)


class Copies:
    """Copies holds one command's project snapshots and commit checkouts, until it is closed.

    Each copy is made once, so that all runs see the same files whatever the user saves meanwhile.
    """

    def __init__(self, old_ref: str | None) -> None:
        self._old_ref = old_ref
        self._cleanup = ExitStack()
        self._folder_numbers = itertools.count()
        self._case_files: set[Path] = set()
        self._work_tree_of = cache(self._find_work_tree)
        self._check_out = cache(lambda work_tree, ref: check_out(work_tree, ref, self._new_path()))
        self._checked_commits: set[str] = set()
        self._cached_snapshot = cache(self._take_snapshot)
        self._dotenv_file = cache(self._write_dotenv)
        self._read_cells = cache(notebooks.read_cells)

    def close(self) -> None:
        self._cleanup.close()

    def ref_for(self, case: Case) -> str | None:
        """Return the git ref of a case's old code, or None if that code is in the working tree."""
        return self._old_ref or case.project.old_ref

    def checkout(self, case: Case, side: Side) -> Checkout | None:
        """Return the checkout that a side reads, made on first use, or None if it needs none."""
        if side == "modern" or not (ref := self.ref_for(case)):
            return None
        return self._check_out(self._work_tree_of((case.project.file or case.path).parent), ref)

    def prepare(self, selection: Iterable[tuple[Case, Run]], sides: Sequence[Side]) -> None:
        """Make every copy that the runs need, so that a missing file is reported before any run."""
        runs = [
            (case, run) for case, run in selection if run.kind.runs_in_a_copy or self.ref_for(case)
        ]
        for path in {case.path.resolve() for case, _ in runs}:
            self._case_files |= {path, *(stored.path_beside(path, kind) for kind in stored.KINDS)}
        for (case, run), side in itertools.product(runs, sides):
            if checkout := self.checkout(case, side):
                self._check_commit(checkout, case, run)
                # These files are written for the case, and so are often newer than the commit.
                for reference in (run.old.flow, run.old.kernel, run.old.observe):
                    if reference and reference.kind == "file":
                        checkout.link_from_work_tree(Path(reference.location))
            if run.kind.runs_in_a_copy:
                self._check_entry(case, run, side)

    def placement(self, case: Case, run: Run, side: Side, folder: str) -> Placement:
        """Return where one side of a run finds its code and files, given its scratch `folder`."""
        placement = Placement(folder)
        if run.kind.runs_in_a_copy:
            placement = self._placement_in_project_copy(case, run, side, folder)
        if checkout := self.checkout(case, side):
            placement = replace(
                placement,
                moved=[*placement.moved, (str(checkout.work_tree), str(checkout.folder))],
                foreign=str(checkout.work_tree),
                changed_files=dict(self._paths_to_changed_files(checkout, folder, case, run)),
            )
        return placement

    def _placement_in_project_copy(
        self, case: Case, run: Run, side: Side, folder: str
    ) -> Placement:
        """Return the placement of a program, whose scratch folder is filled from a snapshot."""
        root, entry = project_root_of(case, run), run.code(side).entry
        assert entry is not None
        snapshot = self._project_snapshot(case, root, side)
        files = {".": str(snapshot.folder)}
        for name, entries in run.dotenv.items():
            if not (snapshot.folder / name).exists():
                files[name] = str(self._dotenv_file(tuple(entries.items())))
        start_folder, cells = str(root), []
        if run.code(side).style == "notebook":
            start_folder, cells = (
                entry.folder,
                self._read_cells(self._copied_entry_file(case, run, side), entry.location),
            )
        moved = [(str(root), folder)]
        return Placement(
            folder, moved, files, relocate_path(str(run.cwd or start_folder), moved), cells
        )

    def blind_spots(self, case: Case, run: Run, side: Side) -> list[BlindSpot]:
        """Return a blind spot if the program's copy lacks the hidden folders, or else none."""
        if (
            run.kind.runs_in_a_copy
            and self._project_snapshot(case, project_root_of(case, run), side).lacks_hidden_folders
        ):
            detail = "ran without the project's hidden folders, which are past the limit of a copy"
            return [BlindSpot(kind="file", detail=f"{detail}; name the large ones in `leave_out`")]
        return []

    def _paths_to_changed_files(
        self, checkout: Checkout, folder: str, case: Case, run: Run
    ) -> Iterator[tuple[str, str]]:
        """Yield each path at which the old side would read a changed file from the working tree.

        Each path is paired with the file's name in the repository, for use in messages.
        """
        real_files = {file: file for file in checkout.changed}
        if run.kind.runs_in_a_copy:
            linked = self._project_snapshot(case, project_root_of(case, run), "old").linked
            real_files |= {Path(folder, name): real for name, real in linked.items()}
        case_files = {destination: str(source) for destination, source in run.files.items()}
        real_files |= {
            destination: file.resolve() for file, destination in files_to_copy(case_files, folder)
        }
        for path, real in real_files.items():
            if real in checkout.changed:
                yield str(path), real.relative_to(checkout.work_tree).as_posix()

    def _check_commit(self, checkout: Checkout, case: Case, run: Run) -> None:
        """Raise UsageError if the commit lacks the run's old code.

        Without this check, the working tree's code would run on both sides.
        """
        root = project_root_of(case, run)
        folders = [root, *case.project.pythonpath]
        key = repr((checkout, folders, run.old))
        if key in self._checked_commits:
            return
        self._checked_commits.add(key)
        references = [plugin.use for plugin in run.old.plugins.values()]
        if run.old.entry:
            references.insert(0, run.old.entry)
        for reference in references:
            for file in _candidate_files(reference, folders):
                # Only an ignored file is in the checkout without being in the commit.
                is_working_file = checkout.checkout_path(file).resolve() == file.resolve()
                if is_working_file and file.is_relative_to(checkout.work_tree) and file.is_file():
                    problem = (
                        f"there is no file {display_path(file)} in the commit {self.ref_for(case)}"
                    )
                    raise UsageError(f"{case.path}:{run.line}: {problem}")
        is_module = run.old.entry is not None and run.old.entry.kind == "module"
        if is_module and not any(map(checkout.has_code_in, folders)):
            raise UsageError(
                f"the commit {self.ref_for(case)} has no code in {root}, so it is not the old app. "
                "Give `ref` under [old] a commit that has the app as it was before the port."
            )

    def _check_entry(self, case: Case, run: Run, side: Side) -> None:
        """Take a side's snapshot, and raise UsageError if the program's file is not in it.

        A notebook is also parsed now, so that a malformed one is reported before any run.
        """
        entry = run.code(side).entry
        assert entry is not None
        self._project_snapshot(case, project_root_of(case, run), side)
        if (
            entry.kind == "file"
            and not (file := self._copied_entry_file(case, run, side)).is_file()
        ):
            checkout = self.checkout(case, side)
            where = f" in the commit {self.ref_for(case)}" if checkout else ""
            original = Path(entry.location)
            source = checkout.checkout_path(original) if checkout else original
            if source.is_file():
                where = (
                    " in the copy of the project that the program runs in. "
                    "That copy omits environments, caches and whatever `leave_out` names"
                )
            raise UsageError(
                f"{case.path}:{run.line}: there is no file {display_path(original)}{where}"
            )
        if entry.is_notebook:
            self._read_cells(file, entry.location)

    def _copied_entry_file(self, case: Case, run: Run, side: Side) -> Path:
        """Return the path of a side's program file inside that side's snapshot."""
        root, entry = project_root_of(case, run), run.code(side).entry
        assert entry is not None
        return self._project_snapshot(case, root, side).folder / os.path.relpath(
            entry.location, root
        )

    def _project_snapshot(self, case: Case, root: Path, side: Side) -> Snapshot:
        """Return a side's snapshot of the project at `root`, taking it on first use."""
        return self._cached_snapshot(root, self.checkout(case, side), case.project.leave_out)

    def _take_snapshot(
        self, root: Path, checkout: Checkout | None, patterns: tuple[str, ...]
    ) -> Snapshot:
        """Copy the project at `root`, from the checkout if there is one.

        The case files, and the paths that match the `leave_out` patterns, are omitted. Raise
        UsageError if the project cannot be copied.
        """

        def is_left_out(path: Path) -> bool:
            """Check whether a relative path matches a pattern, or is one of the case files."""
            return matches_leave_out(path, patterns) or root / path in self._case_files

        if checkout and not root.is_relative_to(checkout.work_tree):
            raise UsageError(
                f"the program's folder, {root}, is not in the repository of its case, so it "
                "cannot be taken from a commit. Keep the case and the program in one repository."
            )
        source = checkout.checkout_path(root) if checkout else root
        folder = self._new_path()
        try:
            source.mkdir(parents=True, exist_ok=True)
            return snapshots.take_snapshot(source, folder, is_left_out, root)
        except OSError as error:
            raise UsageError(
                f"cannot copy {error.filename} for the program: {error.strerror}.\n"
                "Name it under `leave_out` in plandiff.toml."
            ) from error

    def _write_dotenv(self, entries: tuple[tuple[str, str], ...]) -> Path:
        """Write the variables to a new temporary dotenv file, and return its path."""
        file = self._new_path()
        snapshots.write_dotenv(file, dict(entries))
        return file

    def _find_work_tree(self, folder: Path) -> Path:
        """Return the top of the git working tree that holds `folder`, or raise UsageError."""
        try:
            return git.repository_root(folder)
        except git.GitError as error:
            raise UsageError(f"cannot take the old code from a commit: {error}") from error

    def _new_path(self) -> Path:
        """Return an unused path in the temporary folder. Nothing is created at that path."""
        return self._scratch / str(next(self._folder_numbers))

    @cached_property
    def _scratch(self) -> Path:
        """Return the temporary folder that holds all the copies, creating it on first use."""
        return self._cleanup.enter_context(temporary.folder())


def _candidate_files(reference: Reference, folders: Sequence[Path]) -> list[Path]:
    """Return the files that a reference to code may stand for. A module is sought in `folders`."""
    if reference.kind != "module":
        return [Path(reference.location)]
    stems = [folder.joinpath(*reference.location.split(".")) for folder in folders]
    endings = ".py", f"{os.sep}__init__.py", f"{os.sep}__main__.py"
    return [Path(f"{stem}{ending}") for stem in stems for ending in endings]
