"""This module merges saved reports into one, which passes only if it has each run exactly once."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from plandiff.changes.joining import join
from plandiff.compare.result import Part, Report
from plandiff.errors import UsageError
from plandiff.report import wording


def merge(saved: Sequence[tuple[Path, Report]], min_coverage: float | None = None) -> Report:
    """Return one report made of a suite's shards, or of unsharded reports that share no run.

    Raise UsageError if a shard or a run is given twice, or if the shards do not belong together.
    A missing shard raises nothing: it is listed in `missing_shards`, which makes the report fail.
    `min_coverage` replaces the least share of the changed lines that the reports ask for.
    """
    parts = [(file, part) for file, report in saved for part in report.parts]
    runs = [(file, run) for file, report in saved for run in report.runs]
    shard_count = max(part.shards for _, part in parts)
    if shard_count > 1:
        _refuse_unrelated_shards(parts)
        _refuse_repeats((file, f"shard {part.shard}/{shard_count}") for file, part in parts)
    _refuse_repeats((file, f"the run {run.key!r} of {run.case}") for file, run in runs)
    present = {part.shard for _, part in parts}
    merged = Report(
        parts=sorted((part for _, part in parts), key=lambda part: (part.shard, part.suite)),
        missing_shards=[shard for shard in range(1, shard_count + 1) if shard not in present],
        runs=sorted((run for _, run in runs), key=lambda run: (run.case, run.line, run.key)),
        notes=list(dict.fromkeys(note for _, report in saved for note in report.notes)),
    )
    if measured := [(report.coverage, report.unseen) for _, report in saved if report.coverage]:
        merged.coverage, merged.unseen = join(measured)
        if "shard" in merged.coverage.partial and not merged.missing_shards:
            merged.coverage.partial.remove("shard")
        if min_coverage is not None:
            merged.coverage.minimum = min_coverage
    elif min_coverage is not None:
        raise UsageError(
            "--min-coverage needs reports that have the changed lines. Make them with `ref` under "
            "[old] in plandiff.toml, or with --old-ref"
        )
    return merged


def _refuse_unrelated_shards(parts: Sequence[tuple[Path, Part]]) -> None:
    """Raise UsageError unless all the shards come from the same split of the same suite."""
    first_file, first_part = parts[0]
    for file, part in parts:
        if part.shards != first_part.shards:
            shards = wording.format_count(first_part.shards, "shard")
            raise UsageError(
                f"{first_file} is from a split into {shards}, and "
                f"{file} from one into {part.shards}; merge the shards of one split"
            )
        if part.suite != first_part.suite:
            raise UsageError(
                f"{first_file} and {file} are shards of different suites. Run every shard on the "
                "same commit, from the same folder, with the same paths and options"
            )


def _refuse_repeats(items: Iterable[tuple[Path, str]]) -> None:
    """Raise UsageError if two (file, description) pairs describe the same shard or run."""
    first_files: dict[str, Path] = {}
    for file, description in items:
        if description in first_files:
            first_file = first_files[description]
            raise UsageError(f"{description} is in both {first_file} and {file}; give it only once")
        first_files[description] = file
