"""This module judges a run: it turns the run's traces into a result with a verdict.

A pass has to be earned. Agreement is not enough if both sides failed or did nothing, or if the old
side did not do what the case expects. Such a run is `unmet`.
"""

import json
import re
from collections.abc import Iterator, Sequence

from plandiff.cases.acceptances import Acceptance
from plandiff.cases.case import Case, Run
from plandiff.cases.project import SIDES
from plandiff.cases.tables import Fault
from plandiff.compare.acceptance import mark_accepted, why_not_acceptable
from plandiff.compare.causes import name_causes
from plandiff.compare.differences import Difference, find_differences, pair_inner_calls, pair_steps
from plandiff.compare.evidence import Evidence, retry_loops
from plandiff.compare.execution_causes import stale_state_differences
from plandiff.compare.lining_up import in_common_terms, line_up, renamed_tools
from plandiff.compare.locations import add_locations, common_start
from plandiff.compare.noise import NoiseFilter, rules_for
from plandiff.compare.normalization import (
    normalize_styles,
    with_failed_imports_marked,
    with_tool_rounds_set_aside,
)
from plandiff.compare.result import RunResult, Verdict
from plandiff.compare.unseen import find_unseen
from plandiff.errors import other_release_hint
from plandiff.plans.executors import executor_for
from plandiff.trace import Call, Request, Trace
from plandiff.worker.wire import Failure

# This many characters are shown before the place where two outputs begin to differ.
_CONTEXT_CHARACTERS = 40
_MOST_TESTS_NAMED = 5


def judge(
    case: Case,
    run: Run,
    old_traces: Sequence[Trace],
    modern_traces: Sequence[Trace],
    acceptance: Acceptance | None,
) -> RunResult:
    """Compare a run's traces, and return the result with its differences, causes and verdict.

    Each side has one trace, or several under --repeat. The traces are not changed. The verdict is
    `error` if a side broke down so that nothing could be compared.
    """
    old_traces, modern_traces = with_failed_imports_marked(old_traces, modern_traces)
    # What a case expects is said of the old side as it ran, whatever the modern side is.
    old_as_run = old_traces[0]
    lined_up = [line_up(*pair) for pair in zip(old_traces, modern_traces, strict=True)]
    old_traces, modern_traces = [old for old, _ in lined_up], [modern for _, modern in lined_up]
    if run.kind.builds_own_kernel or old_traces[0].planning:
        modern_traces = [
            with_tool_rounds_set_aside(old_traces[0], trace) for trace in modern_traces
        ]
    old, modern = old_traces[0], modern_traces[0]
    result = _unjudged_result(case, run, old, modern)
    result.problems = list(dict.fromkeys(_breakdowns(old_traces, modern_traces)))
    if result.problems:
        return result

    noise = NoiseFilter(rules_for(run))
    normalized = normalize_styles(*in_common_terms(old, modern))
    compared = noise.apply(normalized[0]), noise.apply(normalized[1])
    result.differences = [*_unstable_differences(run, noise, "old", old_traces)]
    result.differences += _unstable_differences(run, noise, "modern", modern_traces)
    if not result.differences:
        result.differences = [
            *renamed_tools(old, modern),
            *find_differences(*compared, run.compare),
        ]
        evidence = Evidence(run, *normalized)
        name_causes(evidence, result.differences)
        add_locations(evidence, result.differences)
        result.differences[:0] = stale_state_differences(run, modern)
    for difference in result.differences:
        difference.exact = difference.records()
    result.rules_matched = sorted(noise.matched)
    result.unseen = find_unseen(run, *compared)

    result.problems = [*_missing_plans(old, modern)]
    result.problems += [*_unmet_expectations(run, old_as_run), *_unfired_faults(run, old, modern)]
    result.problems += [*_replay_misses("old", old), *_unanswered_http(old, modern)]
    result.notes = [*_modern_replay_misses(result), *_retry_and_consumed_notes(result)]
    result.notes += [*_name_spelling_notes(run, old), *_remarks(old, modern)]
    if acceptance:
        _apply_acceptance(acceptance, result, *compared)
    _require_earned_pass(run, result)
    result.verdict = _verdict(result)
    return result


def old_side_problems(run: Run, old: Trace) -> list[str]:
    """Return each way in which the old side fails to do what its case says that it does."""
    if breakdowns := list(_breakdowns([old], [])):
        return breakdowns
    return [
        *_missing_plans(old, old),
        *_unmet_expectations(run, old),
        *_replay_misses("old", old),
        *_unanswered_http(old, old),
    ]


def not_compared(case: Case, run: Run, problem: str) -> RunResult:
    """Return an `error` result for a run that an environment or a worker kept from starting."""
    nothing = Trace(status="crashed", loaded=False)
    return _unjudged_result(case, run, nothing, nothing).model_copy(update={"problems": [problem]})


def _unjudged_result(case: Case, run: Run, old: Trace, modern: Trace) -> RunResult:
    """Return a result with no differences yet. Its verdict is `error` until the run is judged."""
    return RunResult(
        case=case.path.as_posix(),
        name=run.name,
        own_name=run.name,
        target=run.target,
        line=run.line,
        verdict="error",
        old=old,
        modern=modern,
    )


def _verdict(result: RunResult) -> Verdict:
    """Return the verdict for a compared run, from its problems and its differences."""
    if result.problems:
        return "unmet"
    if not result.differences:
        return "same"
    return "accepted" if all(d.accepted for d in result.differences) else "diverged"


def _apply_acceptance(acceptance: Acceptance, result: RunResult, old: Trace, modern: Trace) -> None:
    """Mark the differences that the acceptance covers, and add notes if it is out of date.

    No difference stays accepted in a run that could not be accepted now.
    """
    result.records_used = mark_accepted(acceptance, result.differences, (old.result, modern.result))
    if why_not_acceptable(result):
        for difference in result.differences:
            difference.accepted = False
    if any(difference.accepted for difference in result.differences):
        result.reason = acceptance.reason
    recorded = len(acceptance.differences)
    if stale_count := recorded - len(result.records_used):
        result.notes.append(
            f"its acceptance no longer matches: {stale_count} of {recorded} differences are "
            "gone or changed; `plandiff accept --prune` drops them"
        )
    covers_several_requests = any(d.accepted and len(d.requests) > 1 for d in result.differences)
    if acceptance.format == 1 and covers_several_requests:
        result.notes.append(
            "its acceptance of settings is in format 1, and would cover a prompt that is added "
            "later; `plandiff accept --run NAME` holds it to today's prompts"
        )


def _require_earned_pass(run: Run, result: RunResult) -> None:
    """Add a problem if no difference fails the run, but the run has not shown anything either.

    This also sets `result.unearned`, and adds a problem for blind spots under `unseen: fail`.
    """
    # Settings change in nearly every run with a prompt, and must not hide an empty pass.
    significant = [d for d in result.differences if d.cause != "model-settings"]
    result.unearned = _why_unearned(run, result.old, result.modern, agree=not significant)
    if result.unearned and all(difference.accepted for difference in significant):
        result.problems.append(result.unearned)
    if run.unseen == "fail" and result.unseen:
        result.problems.append("`unseen` is `fail`, and not all that this run did was compared")


def _breakdowns(old_traces: Sequence[Trace], modern_traces: Sequence[Trace]) -> Iterator[str]:
    """Yield each reason why the traces cannot be compared, which makes the run an `error`."""
    for side, traces in zip(SIDES, (old_traces, modern_traces), strict=True):
        yield from (f"on the {side} side, {trace.breakdown}" for trace in traces if trace.breakdown)
    for trace in old_traces:
        if not trace.loaded and not trace.breakdown:
            failed_on_sdk_import = trace.error and trace.error.sdk_call.startswith("import ")
            hint = f". {other_release_hint(trace.sdk)}" if failed_on_sdk_import else ""
            yield f"the old side could not load the code: {trace.error}{hint}"


def _unstable_differences(
    run: Run, noise: NoiseFilter, side: str, traces: Sequence[Trace]
) -> list[Difference]:
    """Return the differences between one side's first try and the first later try that differs.

    Each has the cause `unstable`. The list is empty if all the tries agree.
    """
    for number, repeated in enumerate(traces[1:], 2):
        first, other = noise.apply(traces[0]), noise.apply(repeated)
        if first.loaded or other.loaded:
            found = find_differences(first, other, run.compare)
            for difference in found:
                difference.cause = "unstable"
                difference.why = f"the {side} side differs from itself between tries 1 and {number}"
            if found:
                return found
    return []


def _unmet_expectations(run: Run, old: Trace) -> Iterator[str]:
    """Yield a problem for each key of the case's `expect` that the old side did not meet.

    If the old side had an error that the case does not expect, the first problem names that error.
    """
    expect = run.expect
    expected_failures = None if expect.failed_steps is None else sorted(set(expect.failed_steps))
    # A program prints times and ids. One `mask` rule covers them here and between the sides.
    mask = NoiseFilter(rules_for(run)).mask if run.kind.result_is_output else str
    expected_result = mask(expect.result) if expect.result else expect.result
    actual_result = mask(old.result) if old.result else old.result
    surprise = unexpected_error(run, old)
    is_first = True
    for key, expected, actual in (
        ("status", expect.status, old.status),
        ("result", expected_result, actual_result),
        ("steps", expect.steps, len(old.steps)),
        ("cursor", expect.cursor, old.cursor),
        ("failed_steps", expected_failures, failed_steps(old)),
        *_test_expectations(run, old),
    ):
        if expected is None or expected == actual:
            continue
        problem = f"expected {key} {_as_json(expected)}, but the old side gave {_as_json(actual)}"
        is_output = key == "result" and run.kind.result_is_output
        if is_output:
            problem = _describe_output_mismatch(str(expected), str(actual or ""))
        if old.status == "timeout" and expect.status != "timeout":
            problem += f". {_timeout_advice(old)}"
        elif surprise and is_first:
            problem += f". On the old side, {surprise[0]} ended with {surprise[1]}"
        elif is_output and not surprise:
            problem += ". If that part varies by itself, add a `compare.mask` for it"
        is_first = False
        yield problem


def _test_expectations(run: Run, old: Trace) -> Iterator[tuple[str, str, str]]:
    """Yield the key, the expected outcome and the actual one of the first few tests that differ."""
    expected = run.expect.tests or {}
    unmet = [name for name, outcome in expected.items() if old.tests.get(name) != outcome]
    for name in unmet[:_MOST_TESTS_NAMED]:
        yield f"the test {name} to be", expected[name], old.tests.get(name, "not run")


def unexpected_error(run: Run, trace: Trace) -> tuple[str, Failure] | None:
    """Return the first error that the case does not expect, with the name of what it ended.

    That is the innermost error of a failed step, or else the run's own. Return None if there is
    neither. A fault that the case injects is expected.
    """
    for number in failed_steps(trace):
        call = [call for call in trace.steps[number - 1].walk() if call.error][-1]
        assert call.error is not None
        if number not in (run.expect.failed_steps or ()) and not call.error.injected:
            return call.function, call.error
    if trace.error and trace.status != run.expect.status and not trace.error.injected:
        return "the program" if run.kind.result_is_output else "the run", trace.error
    return None


def _describe_output_mismatch(expected: str, actual: str) -> str:
    """Return a problem that quotes both outputs around the place where they begin to differ."""
    start = max(len(common_start(expected, actual)) - _CONTEXT_CHARACTERS, 0)
    end = start + 3 * _CONTEXT_CHARACTERS
    ellipsis = "…" if start else ""
    return (
        f"expected the result {_as_json(ellipsis + expected[start:end])}, "
        f"but the old side gave {_as_json(ellipsis + actual[start:end])}"
    )


def _unfired_faults(run: Run, old: Trace, modern: Trace) -> Iterator[str]:
    """Yield a problem for each of the case's faults that fired on neither side."""
    # One side is enough, since a fault that fired on only one side shows up as a difference.
    for index, fault in enumerate(run.faults):
        if index not in old.faults_fired and index not in modern.faults_fired:
            yield f"the fault {_fault_place(fault)} never fired"


def _fault_place(fault: Fault) -> str:
    """Return a phrase that says where a fault is injected."""
    return f"in {fault.function}" if fault.function else f"at step {fault.step}"


def _replay_misses(side: str, trace: Trace, advice: str = "renew it with") -> Iterator[str]:
    """Yield a message for the side's first model request that the recording lacks, if any."""
    for request in trace.all_requests():
        if request.missed is not None:
            nearest = _as_json(request.missed[0]) if request.missed else "nothing"
            yield (
                f"the recording lacks a request of the {side} side; {advice} "
                "`plandiff run --record`\n"
                f"asked     {_as_json(request.messages)}\nrecorded  {nearest}"
            )
            return


def _modern_replay_misses(result: RunResult) -> Iterator[str]:
    """Yield a note on the first modern request that the recording lacks, if there is one.

    If an earlier difference may have led to that request, recording it is the wrong thing to do.
    """
    for difference in result.differences:
        request = difference.exchanges[1]
        if isinstance(request, Request) and request.missed is not None:
            break
        if difference.can_have_effects:
            if any(request.missed is not None for request in result.modern.all_requests()):
                yield "the recording lacks a later request; deal with the first difference first"
            return
    yield from _replay_misses("modern", result.modern, "if it is intended, record it with")


def _unanswered_http(old: Trace, modern: Trace) -> Iterator[str]:
    """Yield one problem if any HTTP request got no answer, with `http` entries to answer them."""
    missed = [sent for trace in (old, modern) for sent in trace.all_http() if sent.is_unanswered]
    if not missed:
        return
    requests = dict.fromkeys(f"{sent.request['method']} {sent.request['url']}" for sent in missed)
    problem = f"`network` is `replay`, and nothing answers {', '.join(requests)}"
    if not any(sent.is_unanswered for sent in old.all_http()):
        # Only the old side's requests are ever recorded, so `--record` would not help.
        lines = [f"{problem}, which only the modern side sends. If that is intended, add", "http:"]
    else:
        lines = [f"{problem}. Ask the service with `plandiff run --record`, or add", "http:"]
    for request in requests:
        # The pattern leaves out the host, which may differ from one machine to the next.
        pattern = re.sub(r"\\ \w+://[^/]*", " .*", re.escape(request), count=1)
        lines.append(f"  - {{match: {json.dumps(pattern)}, status: 200, body: ''}}")
    yield "\n".join(lines)


def _retry_and_consumed_notes(result: RunResult) -> Iterator[str]:
    """Yield notes on retry loops and on a re-invoked Plan, unless a difference has that cause."""
    causes = result.causes()
    for side in SIDES:
        for function, count in retry_loops(result.side(side)).items():
            if "retry-loop" not in causes:
                yield f"retry-loop: on the {side} side, {function} failed alike {count} times"
    if result.old.consumed_after and "consumed-plan" not in causes:
        yield "consumed-plan: the old code invoked a finished Plan again, which ran no step"


def _remarks(old: Trace, modern: Trace) -> Iterator[str]:
    """Yield the workers' remarks, and a hint if --old-ref left both sides on the same release."""
    for remark in dict.fromkeys([*old.remarks, *modern.remarks]):
        sides = [
            side
            for side, trace in zip(SIDES, (old, modern), strict=True)
            if remark in trace.remarks
        ]
        yield remark if len(sides) > 1 else f"on the {sides[0]} side, {remark}"
    if old.commit and old.sdk == modern.sdk:
        yield f"both sides ran on {old.sdk}. {other_release_hint(old.sdk)}"


def _name_spelling_notes(run: Run, old: Trace) -> Iterator[str]:
    """Yield a note if the old side rejected a plan that spells names as another release does."""
    if run.plan and run.planner == "sequential" and old.status == "rejected":
        executor = executor_for(old.sdk)
        if any(
            "-" in step.function and not executor.accepts_spelling(step) for step in run.plan.steps
        ):
            spelling = "Plugin.function" if executor.is_dotted else "Plugin-function"
            yield f"the old side's parser reads only {spelling}. {other_release_hint(old.sdk)}"


def _as_json(value: object) -> str:
    """Return a value as JSON, for quoting in a message."""
    return json.dumps(value, ensure_ascii=False)


def failed_steps(trace: Trace) -> list[int]:
    """Return the numbers, from 1, of the steps that failed or had a call fail inside them."""
    return [n for n, step in enumerate(trace.steps, 1) if any(call.error for call in step.walk())]


def _timeout_advice(trace: Trace) -> str:
    """Return what to do about a side that a limit stopped.

    The advice is never to add an `expect`, which would pass the run whatever follows the stop.
    """
    return f"Raise `{trace.limit_reached}`, or stub what does not end, so that the rest is compared"


def _why_unearned(run: Run, old: Trace, modern: Trace, *, agree: bool) -> str | None:
    """Return why the run may not pass even if no difference fails it, or None if it may.

    The reasons are that neither side completed, that neither did any work, or that a call failed on
    both. A reason does not count if the case's `expect` has the matching key. `agree` says that the
    sides have no significant difference, and only changes the wording.
    """
    expect = run.expect
    opening = "the sides agree, but" if agree else "apart from what is accepted,"
    reasons = []
    expect_keys: dict[str, object] = {}
    if "completed" not in (old.status, modern.status) and expect.status is None:
        is_alike = old.status == modern.status
        ending = f"both ended as {old.status}" if is_alike else "neither side completed"
        reasons.append(ending + (f" ({old.error})" if old.error else ""))
        expect_keys["status"] = old.status
    is_idle = not (run.kind.did_work(old) or run.kind.did_work(modern))
    if old.status == "completed" and is_idle and expect.steps is None:
        reasons.append(run.kind.idle_reason)
        expect_keys["steps"] = 0
    if expect.failed_steps is None and (call := next(_shared_failures(old, modern), None)):
        reasons.append(f"{call.function} failed on both ({call.error})")
        expect_keys["failed_steps"] = failed_steps(old)
    if not reasons:
        return None
    keys = ", ".join(f"{key}: {value}" for key, value in expect_keys.items())
    advice = f"If that is intended, add\nexpect: {{{keys}}}"
    if old.status == "timeout":
        advice = _timeout_advice(old)
    return f"{opening} {', and '.join(reasons)}. {advice}"


def _shared_failures(old: Trace, modern: Trace) -> Iterator[Call]:
    """Yield the old side's calls that failed on both sides, other than by an injected fault."""
    if not any(call.error for call in old.walk()):
        return
    # The step that a side ended on is covered by its status.
    old_end = len(old.steps) if old.status == "completed" else len(old.steps) - 1
    modern_end = len(modern.steps) if modern.status == "completed" else len(modern.steps) - 1
    # The status also covers the earlier tries of a loop in which only the old side was stopped.
    only_old_timed_out = old.status == "timeout" and modern.status != "timeout"
    is_looping = only_old_timed_out and old.steps and old.steps[-1].error
    for i, j in pair_steps(old, modern):
        if i is not None and j is not None and i < old_end and j < modern_end:
            step = old.steps[i]
            if not (is_looping and _function_and_error(step) == _function_and_error(old.steps[-1])):
                yield from _failed_on_both(step, modern.steps[j])


def _function_and_error(call: Call) -> tuple[str, str]:
    """Return a key that is equal for two tries of one function that ended with the same error."""
    return call.function, str(call.error)


def _failed_on_both(old: Call, modern: Call) -> Iterator[Call]:
    """Yield the old call, and each call inside it, that failed on both sides without a fault."""
    if old.error and modern.error and not old.error.injected:
        yield old
    for i, j in pair_inner_calls(old, modern):
        if i is not None and j is not None:
            yield from _failed_on_both(old.calls[i], modern.calls[j])


def _missing_plans(old: Trace, modern: Trace) -> Iterator[str]:
    """Yield a problem for each goal that a program's planner asked for and got no plan for."""
    for goal in dict.fromkeys([*old.unplanned, *modern.unplanned]):
        yield (
            f"the program's planner asked for {goal!r}, and the case has no plan left for that. "
            "Give one as `plan`, or under `plans`"
        )
