"""Several saved reports as one, which passes only if it holds every run exactly once."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from plandiff.compare.result import Part, Report
from plandiff.errors import UsageError
from plandiff.report import wording


def merge(saved: Sequence[tuple[Path, Report]]) -> Report:
    """Join the shards of one suite, or reports that were not sharded and share no run."""
    parts = [(file, part) for file, report in saved for part in report.parts]
    runs = [(file, run) for file, report in saved for run in report.runs]
    total = max(part.shards for _, part in parts)
    if total > 1:
        _refuse_strangers(parts)
        _refuse_repeats((file, f"shard {part.shard}/{total}") for file, part in parts)
    _refuse_repeats((file, f"the run {run.key!r} of {run.case}") for file, run in runs)
    present = {part.shard for _, part in parts}
    return Report(
        parts=sorted((part for _, part in parts), key=lambda part: (part.shard, part.suite)),
        missing_shards=[shard for shard in range(1, total + 1) if shard not in present],
        runs=sorted((run for _, run in runs), key=lambda run: (run.case, run.line, run.key)),
        notes=list(dict.fromkeys(note for _, report in saved for note in report.notes)),
    )


def _refuse_strangers(parts: Sequence[tuple[Path, Part]]) -> None:
    first, pattern = parts[0]
    for file, part in parts:
        if part.shards != pattern.shards:
            raise UsageError(
                f"{first} is from a split into {wording.count(pattern.shards, 'shard')}, and "
                f"{file} from one into {part.shards}; merge the shards of one split"
            )
        if part.suite != pattern.suite:
            raise UsageError(
                f"{first} and {file} are shards of different suites. Run every shard on the "
                "same commit, from the same folder, with the same paths and options"
            )


def _refuse_repeats(things: Iterable[tuple[Path, str]]) -> None:
    seen: dict[str, Path] = {}
    for file, thing in things:
        if thing in seen:
            raise UsageError(f"{thing} is in both {seen[thing]} and {file}; give it only once")
        seen[thing] = file
