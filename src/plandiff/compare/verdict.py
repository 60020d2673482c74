"""From a run's traces to its result. A pass has to be earned."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from plandiff.cases.acceptances import Acceptance
from plandiff.cases.case import Case, Run
from plandiff.cases.project import SIDES
from plandiff.cases.tables import Fault
from plandiff.compare.acceptance import cover, why_not_acceptable
from plandiff.compare.causes import name_causes
from plandiff.compare.differences import Difference, find_differences, pair_inner_calls, pair_steps
from plandiff.compare.evidence import Evidence, retry_loops
from plandiff.compare.execution_causes import stale_state
from plandiff.compare.lining_up import (
    line_up,
    with_failed_imports_marked,
    with_tool_rounds_set_aside,
)
from plandiff.compare.noise import Filter, rules_for
from plandiff.compare.result import RunResult, Verdict
from plandiff.compare.unseen import find_unseen
from plandiff.errors import other_release
from plandiff.plans.executors import executor_for
from plandiff.trace import Call, Trace

# The characters that are shown before the place where two outputs part.
_CONTEXT = 40


def judge(
    case: Case,
    run: Run,
    olds: Sequence[Trace],
    moderns: Sequence[Trace],
    acceptance: Acceptance | None,
) -> RunResult:
    """Compare a run's traces, which are left as they are. A repeated side has several."""
    olds, moderns = with_failed_imports_marked(olds, moderns)
    if run.kind.builds_own_kernel or olds[0].planning:
        moderns = [with_tool_rounds_set_aside(olds[0], trace) for trace in moderns]
    old, modern = olds[0], moderns[0]
    result = _unjudged(case, run, old, modern)
    result.problems = list(dict.fromkeys(_breakdowns(olds, moderns)))
    if result.problems:
        return result

    noise = Filter(rules_for(run))
    lined_up = line_up(old, modern)
    compared = noise.quieten(lined_up[0]), noise.quieten(lined_up[1])
    result.differences = [*_instability(run, noise, "old", olds)]
    result.differences += _instability(run, noise, "modern", moderns)
    if not result.differences:
        result.differences = find_differences(*compared, run.compare)
        name_causes(Evidence(run, *lined_up), result.differences)
        result.differences[:0] = stale_state(run, modern)
    for difference in result.differences:
        difference.exact = difference.records()
    result.rules_matched = noise.matched
    result.unseen = find_unseen(run, *compared)

    result.problems = [*missing_plans(old, modern)]
    result.problems += [*_unmet_expectations(run, old), *_unfired_faults(run, old, modern)]
    result.problems += [*_replay_misses("old", old), *_unanswered(old, modern)]
    result.notes = [*_replay_misses("modern", modern), *_shared_findings(result)]
    result.notes += [*_misspelt_names(run, old), *_remarks(old, modern)]
    if acceptance:
        _apply(acceptance, result, *compared)
    _demand_a_true_pass(run, result)
    result.verdict = _verdict(result)
    return result


def why_unlike_its_case(run: Run, old: Trace) -> list[str]:
    """Return each way in which the old side fails to do what its case says that it does."""
    if breakdowns := list(_breakdowns([old], [])):
        return breakdowns
    return [
        *missing_plans(old, old),
        *_unmet_expectations(run, old),
        *_replay_misses("old", old),
        *_unanswered(old, old),
    ]


def not_compared(case: Case, run: Run, problem: str) -> RunResult:
    """The result of a run that an environment or a worker kept from starting."""
    nothing = Trace(status="crashed", loaded=False)
    return _unjudged(case, run, nothing, nothing).model_copy(update={"problems": [problem]})


def _unjudged(case: Case, run: Run, old: Trace, modern: Trace) -> RunResult:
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
    if result.problems:
        return "unmet"
    if not result.differences:
        return "same"
    return "accepted" if all(d.accepted for d in result.differences) else "diverged"


def _apply(acceptance: Acceptance, result: RunResult, old: Trace, modern: Trace) -> None:
    result.records_used = cover(acceptance, result.differences, (old.result, modern.result))
    if why_not_acceptable(result):
        for difference in result.differences:
            difference.accepted = False
    if any(difference.accepted for difference in result.differences):
        result.reason = acceptance.reason
    recorded = len(acceptance.differences)
    if gone := recorded - len(result.records_used):
        result.notes.append(
            f"its acceptance no longer matches: {gone} of {recorded} differences are "
            "gone or changed; `plandiff accept --prune` drops them"
        )
    if acceptance.format == 1 and any(d.accepted and d.requests[1:] for d in result.differences):
        result.notes.append(
            "its acceptance of settings is in format 1, and would cover a prompt that is added "
            "later; `plandiff accept --run NAME` holds it to today's prompts"
        )


def _demand_a_true_pass(run: Run, result: RunResult) -> None:
    """Where no difference fails the run, it still has to have shown something."""
    # Settings change in nearly every run with a prompt, and would hide that it shows nothing.
    telling = [d for d in result.differences if d.cause != "model-settings"]
    result.unearned = why_unearned(run, result.old, result.modern, agree=not telling)
    if result.unearned and all(difference.accepted for difference in telling):
        result.problems.append(result.unearned)
    if run.unseen == "fail" and result.unseen:
        result.problems.append("`unseen` is `fail`, and not all that this run did was compared")


def _breakdowns(olds: Sequence[Trace], moderns: Sequence[Trace]) -> Iterator[str]:
    for side, traces in zip(SIDES, (olds, moderns), strict=True):
        yield from (f"on the {side} side, {trace.breakdown}" for trace in traces if trace.breakdown)
    for trace in olds:
        if not trace.loaded and not trace.breakdown:
            lacks_it = trace.error and trace.error.sdk_call.startswith("import ")
            hint = f". {other_release(trace.sdk)}" if lacks_it else ""
            yield f"the old side could not load the code: {trace.error}{hint}"


def _instability(run: Run, noise: Filter, side: str, traces: Sequence[Trace]) -> list[Difference]:
    for number, again in enumerate(traces[1:], 2):
        first, other = noise.quieten(traces[0]), noise.quieten(again)
        if first.loaded or other.loaded:
            found = find_differences(first, other, run.compare)
            for difference in found:
                difference.cause = "unstable"
                difference.why = f"the {side} side differs from itself between tries 1 and {number}"
            if found:
                return found
    return []


def _unmet_expectations(run: Run, old: Trace) -> Iterator[str]:
    expect = run.expect
    failed = None if expect.failed_steps is None else sorted(set(expect.failed_steps))
    # A program prints times and ids, which one rule is to cover here and between the sides.
    mask = Filter(rules_for(run)).mask if run.kind.result_is_output else str
    for key, wanted, found in (
        ("status", expect.status, old.status),
        ("result", *(text and mask(text) for text in (expect.result, old.result))),
        ("steps", expect.steps, len(old.steps)),
        ("cursor", expect.cursor, old.cursor),
        ("failed_steps", failed, failed_steps(old)),
    ):
        if wanted is not None and wanted != found:
            problem = f"expected {key} {_shown(wanted)}, but the old side gave {_shown(found)}"
            if key == "result" and run.kind.result_is_output:
                problem = _other_output(str(wanted), str(found or ""))
            is_stopped = old.status == "timeout" != expect.status
            yield f"{problem}. {stop_advice(old)}" if is_stopped else problem


def _other_output(wanted: str, found: str) -> str:
    alike = takewhile(lambda pair: pair[0] == pair[1], zip(wanted, found, strict=False))
    start = max(len([*alike]) - _CONTEXT, 0)
    was, now = (
        _shown("…" * bool(start) + t[start : start + 3 * _CONTEXT]) for t in (wanted, found)
    )
    return (
        f"expected the result {was}, but the old side gave {now}. "
        "If that part varies by itself, add a `compare.mask` for it"
    )


def _unfired_faults(run: Run, old: Trace, modern: Trace) -> Iterator[str]:
    # One side is enough: if it fired there alone, the sides differ.
    for index, fault in enumerate(run.faults):
        if index not in old.faults_fired and index not in modern.faults_fired:
            yield f"the fault {_place(fault)} never fired"


def _place(fault: Fault) -> str:
    return f"in {fault.function}" if fault.function else f"at step {fault.step}"


def _replay_misses(side: str, trace: Trace) -> Iterator[str]:
    for request in trace.all_requests():
        if request.missed is not None:
            nearest = _shown(request.missed[0]) if request.missed else "nothing"
            yield (
                f"the recording lacks a request of the {side} side; renew it with "
                "`plandiff run --record`\n"
                f"asked     {_shown(request.messages)}\nrecorded  {nearest}"
            )
            return


def _unanswered(old: Trace, modern: Trace) -> Iterator[str]:
    missed = [sent for trace in (old, modern) for sent in trace.all_http() if sent.is_unanswered]
    lines = dict.fromkeys(f"{sent.request['method']} {sent.request['url']}" for sent in missed)
    # Without its host, which may differ from one machine to the next.
    patterns = [re.sub(r"\\ \w+://[^/]*", " .*", re.escape(line), count=1) for line in lines]
    if entries := [f"  - {{match: {json.dumps(p)}, status: 200, body: ''}}" for p in patterns]:
        yield "\n".join(
            [
                f"`network` is `replay`, and nothing answers {', '.join(lines)}. "
                "Ask the service with `plandiff run --record`, or add",
                "http:",
                *entries,
            ]
        )


def _shared_findings(result: RunResult) -> Iterator[str]:
    """What is worth a word even where it makes no difference between the sides."""
    causes = result.causes()
    for side in SIDES:
        for function, count in retry_loops(result.side(side)).items():
            if "retry-loop" not in causes:
                yield f"retry-loop: on the {side} side, {function} failed alike {count} times"
    if result.old.consumed_after and "consumed-plan" not in causes:
        yield "consumed-plan: the old code invoked a finished Plan again, which ran no step"


def _remarks(old: Trace, modern: Trace) -> Iterator[str]:
    for remark in dict.fromkeys([*old.remarks, *modern.remarks]):
        sides = [side for side, t in zip(SIDES, (old, modern), strict=True) if remark in t.remarks]
        yield remark if sides[1:] else f"on the {sides[0]} side, {remark}"
    if old.commit and old.sdk == modern.sdk:
        yield f"both sides ran on {old.sdk}. {other_release(old.sdk)}"


def _misspelt_names(run: Run, old: Trace) -> Iterator[str]:
    if run.plan and run.planner == "sequential" and old.status == "rejected":
        executor = executor_for(old.sdk)
        if any("-" in step.function and not executor.spells(step) for step in run.plan.steps):
            wanted = "Plugin.function" if executor.is_dotted else "Plugin-function"
            yield f"the old side's parser reads only {wanted}. {other_release(old.sdk)}"


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def failed_steps(trace: Trace) -> list[int]:
    return [n for n, step in enumerate(trace.steps, 1) if any(call.error for call in step.walk())]


def stop_advice(trace: Trace) -> str:
    """Never an `expect`, which would pass the run whatever follows the stop."""
    return f"Raise `{trace.limit_met}`, or stub what does not end, so that the rest is compared"


def why_unearned(run: Run, old: Trace, modern: Trace, *, agree: bool) -> str | None:
    """What keeps a run from passing though no difference does, unless the case expects it."""
    expect = run.expect
    opening = "the sides agree, but" if agree else "apart from what is accepted,"
    reasons = []
    needed: dict[str, object] = {}
    if "completed" not in (old.status, modern.status) and expect.status is None:
        is_alike = old.status == modern.status
        ending = f"both ended as {old.status}" if is_alike else "neither side completed"
        reasons.append(ending + (f" ({old.error})" if old.error else ""))
        needed["status"] = old.status
    is_idle = not (run.kind.did_work(old) or run.kind.did_work(modern))
    if old.status == "completed" and is_idle and expect.steps is None:
        reasons.append(run.kind.idle_reason)
        needed["steps"] = 0
    if expect.failed_steps is None and (call := next(_shared_failures(old, modern), None)):
        reasons.append(f"{call.function} failed on both ({call.error})")
        needed["failed_steps"] = failed_steps(old)
    if not reasons:
        return None
    keys = ", ".join(f"{key}: {value}" for key, value in needed.items())
    advice = f"If that is intended, add\nexpect: {{{keys}}}"
    if old.status == "timeout":
        advice = stop_advice(old)
    return f"{opening} {', and '.join(reasons)}. {advice}"


def _shared_failures(old: Trace, modern: Trace) -> Iterator[Call]:
    """The calls that failed on both sides by no doing of the case's."""
    if not any(call.error for call in old.walk()):
        return
    # The step that a side ended on is covered by its status.
    old_end, modern_end = (len(t.steps) - (t.status != "completed") for t in (old, modern))
    # And so are the earlier tries of a loop that only the old side was stopped in.
    is_looping = old.status == "timeout" != modern.status and old.steps and old.steps[-1].error
    for i, j in pair_steps(old, modern):
        if i is not None and j is not None and i < old_end and j < modern_end:
            step = old.steps[i]
            if not (is_looping and _attempt(step) == _attempt(old.steps[-1])):
                yield from _failed_on_both(step, modern.steps[j])


def _attempt(call: Call) -> tuple[str, str]:
    return call.function, str(call.error)


def _failed_on_both(old: Call, modern: Call) -> Iterator[Call]:
    if old.error and modern.error and not old.error.injected:
        yield old
    for i, j in pair_inner_calls(old, modern):
        if i is not None and j is not None:
            yield from _failed_on_both(old.calls[i], modern.calls[j])


def missing_plans(old: Trace, modern: Trace) -> Iterator[str]:
    for goal in dict.fromkeys([*old.unplanned, *modern.unplanned]):
        yield (
            f"the program's planner asked for {goal!r}, and the case has no plan left for that. "
            "Give one as `plan`, or under `plans`"
        )
