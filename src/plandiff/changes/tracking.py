"""This module keeps track of the changed lines that the runs reach.

It tells the workers which files to measure, gives each difference the changes that ran before it,
and at the end lists the changes that no run reached.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from plandiff.cases.case import Case, Run
from plandiff.cases.loading import is_project_folder
from plandiff.changes.hints import find_obstacle, function_around, unentered_blocks
from plandiff.changes.sources import ChangedSource, Kind, changed_sources, kind_of
from plandiff.compare.differences import CodeLines, Difference, Hunk
from plandiff.compare.locations import path_in_reports
from plandiff.compare.result import Coverage, UnseenCode
from plandiff.runtime.commits import Checkout
from plandiff.runtime.copies import matches_leave_out, project_root_of
from plandiff.runtime.snapshots import is_copied
from plandiff.trace import Trace

# This many differences of a run get their hunks, and this many hunks of each get their diff.
_DIFFERENCES_TRACED = 20
_HUNKS_WITH_DIFF = 3
_YAML_NAME = re.compile(r"""(?m)^name *: *["']?(\w+)""")

# A part is a file with None, or a notebook with the number of one of its cells.
_Part = tuple[Path, int | None]


class ChangeTracker:
    """A ChangeTracker holds the change since one commit, and which of its lines have run so far."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._kinds = dict(_changed_files(checkout))
        self._sources_of = cache(self._read_sources)
        self._real_path = cache(lambda file: Path(os.path.realpath(file)))
        self._lines_run: defaultdict[_Part, set[int]] = defaultdict(set)
        self._prompts_loaded: set[Path] = set()
        self._prompts_used: set[Path] = set()
        self._stubbed: set[str] = set()

    @cached_property
    def code_names(self) -> list[str]:
        """Return the base names of the changed Python files and notebooks."""
        return sorted({file.name for file, kind in self._kinds.items() if kind != "prompt"})

    @cached_property
    def prompt_names(self) -> list[str]:
        """Return the base names of the changed prompt files."""
        return sorted({file.name for file, kind in self._kinds.items() if kind == "prompt"})

    @cached_property
    def has_edited_code(self) -> bool:
        """Check whether any of the commit's own code has changed, as it has after a port."""
        return any(
            self._kinds.get(file) in ("python", "notebook") for file in self._checkout.changed
        )

    def _read_sources(self, file: Path) -> dict[int | None, ChangedSource]:
        """Return the changed parts of a file, if it has any, by the number of the cell."""
        if file not in self._kinds:
            return {}
        old_path = self._checkout.added.get(file, file)
        old_file = self._checkout.checkout_path(old_path) if old_path else None
        return {
            source.cell: source for source in changed_sources(file, self._kinds[file], old_file)
        }

    def note_run(self, modern: Trace) -> None:
        """Add what the modern side of one run has reached."""
        for site in modern.lines_run:
            self._lines_run[self._real_path(site.file), site.cell].add(site.line)
        self._prompts_loaded.update(
            self._real_path(seen.site.file) for seen in modern.prompts_opened
        )
        self._prompts_used.update(source.file for source, _ in self._used_prompts(modern))
        self._stubbed.update(
            call.function.rpartition("-")[2] for call in modern.walk() if call.stubbed
        )

    def _used_prompts(self, modern: Trace) -> Iterator[tuple[ChangedSource, int]]:
        """Yield each changed prompt that a run used, with the moment at which it did.

        The SDK loads all the prompts of a folder, so one of those counts only once it is called.
        """
        for seen in modern.prompts_opened:
            source = self._sources_of(self._real_path(seen.site.file)).get(None)
            if source is None:
                continue
            name = _name_of_prompt(source)
            if not (seen.is_by_sdk and name):
                yield source, seen.site.moment
                continue
            for call in modern.walk():
                if call.requests and call.function.rpartition("-")[2].lower() == name.lower():
                    yield source, call.began

    def add_hunks(self, modern: Trace, differences: Sequence[Difference]) -> None:
        """Give each difference that has a cause of its own the changed lines that ran before it."""
        leading = [difference for difference in differences if difference.cause != "knock-on"]
        for difference in leading[:_DIFFERENCES_TRACED]:
            difference.changes = self._hunks_before(difference, modern)

    def _hunks_before(self, difference: Difference, modern: Trace) -> list[Hunk]:
        """Return the hunks that the modern side had run by the time of a difference.

        Those in a function that the difference is located in come first, and then the latest.
        """
        ranked = []
        for (file, cell), moments in self._moments_before(difference.moment, modern).items():
            source, name = self._sources_of(file)[cell], path_in_reports(file)
            located = [
                location.lines[0]
                for location in difference.locations
                if (location.side, location.file, location.cell) == ("modern", name, cell)
            ]
            nearby = set(located)
            if source.statements:
                nearby.update(*(function_around(source.statements, line) for line in located))
            for rows in source.hunks:
                # The line that stands for a removal may lie just outside the hunk's own rows.
                lines = [n for n in sorted(moments) if rows[0].line <= n <= rows[-1].line + 1]
                ranks = {n: (n in located, n in nearby, moments[n]) for n in lines}
                if ranks:
                    focus = max(ranks, key=ranks.__getitem__)
                    hunk = Hunk(
                        file=name, cell=cell, lines=lines, diff=source.diff_around(rows, focus)
                    )
                    ranked.append((ranks[focus], hunk))
        hunks = [hunk for _, hunk in sorted(ranked, key=lambda item: item[0], reverse=True)]
        for hunk in hunks[_HUNKS_WITH_DIFF:]:
            hunk.diff = ""
        return hunks

    def _moments_before(self, moment: int, modern: Trace) -> dict[_Part, dict[int, int]]:
        """Return the moment at which each changed line first ran, for those that did by `moment`.

        A `moment` of 0 stands for the end of the run.
        """
        sites_by_part: defaultdict[_Part, list[tuple[int, int]]] = defaultdict(list)
        for site in modern.lines_run:
            if not moment or site.moment <= moment:
                sites_by_part[self._real_path(site.file), site.cell].append(
                    (site.line, site.moment)
                )
        moments: dict[_Part, dict[int, int]] = {}
        for (file, cell), sites in sites_by_part.items():
            source = self._sources_of(file).get(cell)
            if source and (statements := source.statements):
                # Of a statement's several lines, the one that ran first has the last word here.
                started = {statements.start_of(line): when for line, when in reversed(sites)}
                moments[file, cell] = {
                    line: started[statements.start_of(line)]
                    for line in (*source.changed_lines, *source.removal_lines)
                    if statements.start_of(line) in started
                }
        for source, when in self._used_prompts(modern):
            if not moment or when <= moment:
                moments[source.file, None] = dict.fromkeys(source.changed_lines, when)
        return moments

    def coverage(self, selection: Iterable[tuple[Case, Run]]) -> tuple[Coverage, list[UnseenCode]]:
        """Return how much of the change the runs have reached, and what they have not.

        A repository may hold other projects too. So a file counts only if it lies in the project of
        one of the selected runs, or if a run loaded it.
        """
        loaded = {file for file, _ in self._lines_run} | self._prompts_loaded
        scope = _Scope(selection)
        coverage, unseen = Coverage(changed=0, ran=0), []
        for file in sorted(self._kinds):
            if file not in loaded and not scope.includes(file):
                continue
            for source in self._sources_of(file).values():
                counted = [] if source.kind == "prompt" else source.changed_lines
                entries = list(self._unreached(source))
                missed = {line for entry in entries if not entry.ran for line in entry.lines}
                coverage.files.append(
                    CodeLines(file=path_in_reports(file), cell=source.cell, lines=counted)
                )
                coverage.changed += len(counted)
                coverage.ran += len(set(counted) - missed)
                unseen += entries
        return coverage, unseen

    def _unreached(self, source: ChangedSource) -> Iterator[UnseenCode]:
        """Yield the changes in one source that no run reached, grouped by their obstacle."""

        def entry(lines: list[int], detail: str, hint: str = "", block: int = 0) -> UnseenCode:
            file = path_in_reports(source.file)
            return UnseenCode(
                file=file, cell=source.cell, lines=lines, detail=detail, hint=hint, block=block
            )

        statements = source.statements
        if source.kind == "prompt":
            if source.file not in self._prompts_loaded:
                yield entry(source.changed_lines, "changed, and no run loaded it")
            elif source.file not in self._prompts_used:
                hint = f"capture a run that calls the prompt `{_name_of_prompt(source)}`"
                yield entry(source.changed_lines, "changed, and no run called it", hint, block=1)
            return
        if statements is None:
            yield entry(source.changed_lines, "changed, and it cannot be read as Python")
            return
        ran = statements.starts_of(self._lines_run.get((source.file, source.cell), ()))
        for lines, detail in (
            (source.changed_lines, "changed, and no run reached it"),
            (source.removal_lines, "code was removed here, and no run reached the place"),
        ):
            by_obstacle = defaultdict(list)
            for line in lines:
                if (start := statements.start_of(line)) not in ran:
                    by_obstacle[find_obstacle(statements, start, ran, self._stubbed)].append(line)
            for obstacle, blocked in by_obstacle.items():
                yield entry(blocked, detail, obstacle.hint, obstacle.line)
        # A new signature, route or condition is not tried just because its own line has run.
        changed_or_cut = {*source.changed_lines, *source.removal_lines}
        for header, body, obstacle in unentered_blocks(statements, ran, self._stubbed):
            lines = [line for line in source.changed_lines if line in header]
            if lines and changed_or_cut.isdisjoint(body):
                detail = "changed, and no run entered its block"
                yield entry(lines, detail, obstacle.hint, obstacle.line).model_copy(
                    update={"ran": True}
                )


class _Scope:
    """A _Scope says which files belong to the modern side of some runs' projects."""

    def __init__(self, selection: Iterable[tuple[Case, Run]]) -> None:
        # This holds each folder of a project, with the project's `leave_out` patterns.
        self._folders: set[tuple[Path, tuple[str, ...]]] = set()
        old_files: set[str] = set()
        modern_files: set[str] = set()
        for case, run in selection:
            references = run.modern.path_references().values()
            folders = [project_root_of(case, run), *case.project.pythonpath]
            folders += [Path(reference.folder) for reference in references]
            self._folders.update((folder, case.project.leave_out) for folder in folders)
            old_files.update(reference.location for reference in run.old.path_references().values())
            modern_files.update(reference.location for reference in references)
        self._old_sides_own = [Path(file).resolve() for file in old_files - modern_files]

    def includes(self, file: Path) -> bool:
        """Check whether a file is in a project, and is neither left out nor the old side's own."""
        if any(file.is_relative_to(own) for own in self._old_sides_own):
            return False
        for folder, patterns in self._folders:
            if file.is_relative_to(folder):
                relative = file.relative_to(folder)
                subfolders = relative.parents[:-1]
                is_left_out = any(
                    matches_leave_out(path, patterns) for path in (relative, *subfolders)
                )
                if not is_left_out and all(is_project_folder(folder / path) for path in subfolders):
                    return True
        return False


def _changed_files(checkout: Checkout) -> Iterator[tuple[Path, Kind]]:
    """Yield each new or changed file that holds code or a prompt, with its kind."""

    @cache
    def is_users_folder(folder: Path) -> bool:
        """Check that a folder is not in an environment, which a repository may fail to ignore."""
        return folder == checkout.work_tree or (
            is_users_folder(folder.parent) and is_copied(folder)
        )

    for file in (*checkout.changed, *checkout.added):
        is_readable = is_users_folder(file.parent) and os.access(file, os.R_OK)
        if is_readable and file.is_file() and not file.is_symlink() and (kind := kind_of(file)):
            yield file, kind


def _name_of_prompt(source: ChangedSource) -> str:
    """Return the name of the function that the SDK makes of a prompt file, or else ""."""
    if source.file.name in ("skprompt.txt", "config.json"):
        return source.file.parent.name
    name = _YAML_NAME.search(source.text)
    return name[1] if name else ""
