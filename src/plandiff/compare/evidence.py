"""This module holds the evidence that the cause rules consult, and the rule for knock-ons.

A knock-on is a difference that merely follows from an earlier one. Most of the decision is made by
which fields the two differences are in, and the rest by whether the earlier value shows up in the
later one.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from plandiff.cases.case import Run
from plandiff.compare.differences import ABSENT, EFFECT_FIELDS, Difference
from plandiff.compare.origins import Walk, walk_run
from plandiff.trace import Call, CauseAndDetail, Trace, canonical, same

# A call that fails in the same way more often than this counts as a retry loop.
RETRIES_ALLOWED = 3
# These fields of a difference say how a run ended.
OUTCOME_FIELDS = ("status", "error", "result")


@dataclass
class Evidence:
    """Evidence holds a run and its two traces, and answers the cause rules' questions."""

    run: Run
    old: Trace
    modern: Trace
    # All the differences of the run.
    all: list[Difference] = field(default_factory=list)
    # The differences that have been given a cause so far.
    earlier: list[Difference] = field(default_factory=list)

    @cached_property
    def old_walk(self) -> Walk:
        """Return the old side's steps matched to the plan, as the old executor finds functions."""
        return walk_run(self.run, self.old.steps, self.old, self.old.sdk)

    @cached_property
    def modern_walk(self) -> Walk:
        """Return the modern side's steps matched to the plan."""
        return walk_run(self.run, self.modern.steps, self.old)

    @cached_property
    def loops(self) -> dict[str, dict[str, int]]:
        """Return the result of `retry_loops` for each side, by the side's name."""
        return {"old": retry_loops(self.old), "modern": retry_loops(self.modern)}

    def calls(self, difference: Difference) -> tuple[Call | None, Call | None]:
        """Return the old and the modern call that the difference is in, or None for either."""
        return self.lineage(difference)[-1]

    def lineage(self, difference: Difference) -> list[tuple[Call | None, Call | None]]:
        """Return the (old, modern) calls from the difference's step down to its own nested call."""
        old = self.old.steps[difference.old_step - 1] if difference.old_step else None
        modern = self.modern.steps[difference.modern_step - 1] if difference.modern_step else None
        lineage = [(old, modern)]
        for old_index, modern_index in difference.nesting:
            old = old.calls[old_index] if old and old_index is not None else None
            modern = modern.calls[modern_index] if modern and modern_index is not None else None
            lineage.append((old, modern))
        return lineage

    def earlier_in_same_step(self, difference: Difference) -> list[Difference]:
        """Return the differences just before this one that are in the same step, latest first."""
        step = difference.old_step, difference.modern_step
        found = []
        for other in reversed(self.earlier):
            if (other.old_step, other.modern_step) != step:
                break
            found.append(other)
        return found


def retry_loops(trace: Trace) -> dict[str, int]:
    """Return the functions that failed too often with the same arguments and error, with counts."""
    attempts = Counter(
        (call.function, canonical([call.received, str(call.error)]))
        for call in trace.walk()
        if call.error
    )
    return {function: n for (function, _), n in attempts.items() if n > RETRIES_ALLOWED}


def concerns_run_ending(difference: Difference) -> bool:
    """Check whether the difference is a one-sided step, or the run's status, error or result."""
    is_one_sided_step = difference.field == "call" and not difference.nesting
    return is_one_sided_step or (difference.is_run_level and difference.field in OUTCOME_FIELDS)


def calls_of(owner: Trace | Call) -> list[Call]:
    """Return the steps of a trace, or the calls nested directly in a call."""
    return owner.steps if isinstance(owner, Trace) else owner.calls


def knock_on_cause(evidence: Evidence, difference: Difference) -> CauseAndDetail | None:
    """Return the pair ("knock-on", "") if the difference follows from an earlier one, or None."""
    if difference.field == "call":
        side_without_call = evidence.modern if difference.old_step else evidence.old
        has_earlier_cause = any(earlier.can_have_effects for earlier in evidence.earlier)
        follows = has_earlier_cause and side_without_call.status != "completed"
    else:
        follows = any(_leads_to(evidence, earlier, difference) for earlier in evidence.earlier)
    return ("knock-on", "") if follows else None


def text_follows_from(evidence: Evidence, earlier: list[Difference], later: Difference) -> bool:
    """Check whether some earlier differences account for all that has changed in a text.

    They do if one of them sent the run on another course, such as an error. Otherwise each word
    that only one side's text has must come from that side's earlier values or replies. So a changed
    value that a program prints does not hide a second change in the same output.
    """
    if any(map(_changes_course, earlier)):
        return True
    sources = [pair for difference in earlier for pair in _values_behind(evidence, difference)]
    if any(is_explained_by_values(later, *pair) for pair in sources):
        return True
    old_words, modern_words = _words_in(later.old), _words_in(later.modern)
    removed, added = set(old_words - modern_words), set(modern_words - old_words)
    old_source = {word.casefold() for old, _ in sources for word in _words_in(old)}
    modern_source = {word.casefold() for _, modern in sources for word in _words_in(modern)}
    return (
        bool(removed or added)
        and all(word.casefold() in old_source for word in removed)
        and all(word.casefold() in modern_source for word in added)
    )


def _changes_course(difference: Difference) -> bool:
    """Check whether anything at all may follow from a difference, as it may from an error."""
    if difference.field in ("messages", "http") and difference.can_have_effects:
        # An answer from a service is not kept, and nor is the model's refusal.
        has_unknown_answer = any(sent and sent.reply is None for sent in difference.exchanges)
        return difference.field == "http" or has_unknown_answer or difference.is_one_sided_request
    is_imposed_call = difference.field == "call" and difference.cause != "flow-differs"
    return is_imposed_call or difference.field in ("error", "status", "tests")


def _values_behind(evidence: Evidence, difference: Difference) -> Iterator[tuple[Any, Any]]:
    """Yield the (old, modern) pairs of values that later code may have taken from a difference."""
    yield difference.old, difference.modern
    old_request, modern_request = difference.exchanges
    if old_request and modern_request and difference.can_have_effects:
        yield old_request.reply, modern_request.reply
    old, modern = evidence.calls(difference)
    if old and modern and difference.field == "value":
        yield old.text, modern.text


def _words_in(encoded: Any) -> Counter[str]:
    """Count the words and numbers in an encoded value, at any depth."""
    if encoded == ABSENT:
        return Counter()
    if isinstance(encoded, dict):
        encoded = [*encoded, *encoded.values()]
    if not isinstance(encoded, list):
        return Counter(re.findall(r"\w+", str(encoded)))
    words: Counter[str] = Counter()
    for item in encoded:
        words.update(_words_in(item))
    return words


def _leads_to(evidence: Evidence, earlier: Difference, later: Difference) -> bool:
    """Check whether the `earlier` difference accounts for the `later` one.

    The fields of the two mostly decide that. Where they do not, the earlier value has to show up in
    the later one.
    """
    if not earlier.can_have_effects:
        return False
    if earlier.is_run_level:
        # Another answer, and another ending, affect everything that is listed after them.
        return earlier.field != later.field
    if later.field == "http":
        return earlier.field == "value" and _value_flows_into(evidence, earlier, later)
    if later.field in EFFECT_FIELDS:
        # A body that ran with other arguments, or did not finish, has other side effects.
        return earlier.field in ("call", "received", "error") or _value_flows_into(
            evidence, earlier, later
        )
    # The plan or the flow sees only what its steps hand back.
    if earlier.nesting or earlier.field not in ("call", "value", "error"):
        return False
    run = evidence.run
    is_hand_written_result = later.field == "result" and run.kind.is_hand_written
    if later.is_run_level and not is_hand_written_result:
        return True
    # The same flow on both sides can only act differently because a step returned something else.
    return run.sides_share_flow or _value_flows_into(evidence, earlier, later)


def _value_flows_into(evidence: Evidence, earlier: Difference, later: Difference) -> bool:
    """Check whether `later` consists, on each side, of what the earlier call returned there."""
    if later.field == "result" and _results_come_from_last_steps(evidence):
        return True
    if earlier.field != "value" or _is_written_in_the_plan(evidence, later):
        return False
    old, modern = evidence.calls(earlier)
    assert old is not None and modern is not None
    sources = (earlier.old, earlier.modern), (old.value, modern.value), (old.text, modern.text)
    return any(
        is_explained_by_values(later, old_value, modern_value)
        for old_value, modern_value in sources
    )


def is_explained_by_values(difference: Difference, old_value: Any, modern_value: Any) -> bool:
    """Check whether the two values account for the difference.

    They do if they are the difference's own values, or if its texts differ only by them.
    """
    if same(old_value, difference.old) and same(modern_value, difference.modern):
        return True
    texts = map(_as_text, (old_value, modern_value, difference.old, difference.modern))
    return _is_substitution(*texts)


def _results_come_from_last_steps(evidence: Evidence) -> bool:
    """Check whether each side's result is that of its last step, and those steps' values differ."""
    traces = evidence.old, evidence.modern
    if not all(trace.steps for trace in traces):
        return False
    old, modern = (trace.steps[-1] for trace in traces)
    return not same(old.value, modern.value) and all(
        same(trace.returned, step.value) or same(trace.returned, step.text or "")
        for trace, step in zip(traces, (old, modern), strict=True)
    )


def _is_written_in_the_plan(evidence: Evidence, argument: Difference) -> bool:
    """Check whether the old side's argument is known not to depend on any step's text."""
    if evidence.run.old.flow or argument.nesting or not (argument.old_step and argument.path):
        return False
    position = evidence.old_walk.at(argument.old_step - 1)
    if position is None:
        return False
    origin = position.as_old_executor_passes(str(argument.path[0]))
    return origin is not None and not origin.steps and same(origin.value, argument.old)


def _is_substitution(word: str, new_word: str, text: str, new_text: str) -> bool:
    """Check whether putting `new_word` for `word` in `text`, everywhere or once, gives `new_text`.

    Only whole words are replaced. If `new_word` is the longer one, the check runs in reverse.
    """
    if len(word) < len(new_word):
        word, new_word, text, new_text = new_word, word, new_text, text
    if not word:
        return False
    pattern = re.compile(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])")
    # A count of 0 replaces every occurrence.
    return any(pattern.sub(lambda _: new_word, text, count=count) == new_text for count in (0, 1))


def _as_text(encoded: Any) -> str:
    """Return a string as it is, and any other encoded value as canonical JSON."""
    return encoded if isinstance(encoded, str) else canonical(encoded)
