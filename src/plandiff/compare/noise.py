"""This module applies a case's `compare` rules to a trace, and notes which rules matched.

The rules take out noise, such as times and ids. `ignore` and `unordered` name a value by its
address, a dotted path such as `steps.1.received.city`. `mask` is a regular expression for text.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from plandiff.cases.case import Run
from plandiff.cases.model_settings import TOOL_KEYS
from plandiff.cases.tables import Compare
from plandiff.trace import Call, Request, ServiceRequest, Trace, canonical
from plandiff.worker.wire import Failure

# This matches what a notebook's `%time` and `%timeit` print.
_TIMINGS = (
    r"(?<=CPU times: ).*|(?<=Wall time: ).*"
    r"|(?:The slowest run took .*\n)?\S+ \S+ \S+ \S+ \S+ per loop \(mean .*"
)

IGNORED = "<ignored>"
MASKED = "<masked>"

_ERRORS_RULE = "errors: type"
# In an address, this stands for a dot inside a key, such as a file's name. A `*` may cross it.
_KEY_DOT = "\0"
# This separates a database file from its table, so that `*.log` does not match a table `log`.
_TABLE_DOT = "\1"
_FILE_ADDRESS = re.compile(f"files\\.[^.{_TABLE_DOT}]*")


def rules_for(run: Run) -> Compare:
    """Return the run's `compare` rules. A notebook's also mask what `%time` and `%timeit` print."""
    if "notebook" not in (run.old.style, run.modern.style):
        return run.compare
    return replace(run.compare, mask=(*run.compare.mask, _TIMINGS))


def rule_names(rules: Compare) -> list[str]:
    """Return a name for each of the rules, such as "ignore: result", as `matched` spells it."""
    kinds = {"ignore": rules.ignore, "mask": rules.mask, "unordered": rules.unordered}
    names = [f"{kind}: {rule}" for kind, listed in kinds.items() for rule in listed]
    if rules.tolerance:
        names.append(f"tolerance: {rules.tolerance}")
    if rules.errors == "type":
        names.append(_ERRORS_RULE)
    return names


class NoiseFilter:
    """A NoiseFilter applies `compare` rules to traces, and keeps in `matched` those that matched.

    A value can have several addresses, since a rule may name a call by its step number, by its
    function or not at all. The `prefixes` below are those ways to name the call.
    """

    def __init__(self, rules: Compare) -> None:
        self._rules = rules
        self.matched: set[str] = set()

    def apply(self, trace: Trace) -> Trace:
        """Return a copy of the trace with the rules applied, or the trace if there are none."""
        if not rule_names(self._rules):
            return trace
        effects = trace.effects
        if effects:
            effects = {name: self._filter_value(effect, [name]) for name, effect in effects.items()}
        steps = [self._filter_call(step, [f"steps.{n}."]) for n, step in enumerate(trace.steps, 1)]
        filtered = {
            "result": self._filter_value(trace.result, ["result"]),
            "returned": self._filter_value(trace.returned, ["result"]),
            "error": self._filter_failure(trace.error),
            "steps": steps,
            "requests": self._filter_requests(trace.requests, [""]),
            "planning": [self._filter_destination(request) for request in trace.planning],
            "http": self._filter_http(trace.http, [""]),
            "effects": effects,
        }
        return trace.model_copy(update=filtered)

    def _filter_call(self, call: Call, prefixes: list[str]) -> Call:
        """Return a copy of a call, and of the calls nested in it, with the rules applied."""
        prefixes = [*prefixes, f"{call.function}.", ""]
        received = self._filter_value(call.received, [f"{prefix}received" for prefix in prefixes])
        filtered = {
            "received": {} if received == IGNORED else received,
            "value": self._filter_value(call.value, [f"{prefix}value" for prefix in prefixes]),
            "error": self._filter_failure(call.error),
            "requests": self._filter_requests(call.requests, prefixes),
            "http": self._filter_http(call.http, prefixes),
            "calls": [self._filter_call(inner, []) for inner in call.calls],
        }
        return call.model_copy(update=filtered)

    def _filter_requests(self, requests: list[Request], prefixes: list[str]) -> list[Request]:
        """Return copies of requests to the model with the rules applied."""
        filtered = []
        for request in requests:
            messages = self._filter_value(request.messages, [f"{p}messages" for p in prefixes])
            settings = self._filter_value(request.settings, [f"{p}settings" for p in prefixes])
            if settings == IGNORED:
                # The tools decide what a model may do, so ignoring them takes a rule of its own.
                tools = {name: item for name, item in request.settings.items() if name in TOOL_KEYS}
                settings = self._filter_entries(tools, [f"{p}settings" for p in prefixes])
            destination = self._filter_value(
                request.destination, [f"{p}destination" for p in prefixes]
            )
            parts = {"messages": messages, "settings": settings, "destination": destination}
            filtered.append(request.model_copy(update=parts))
        return filtered

    def _filter_destination(self, request: Request) -> Request:
        """Return a copy of a request with the rules applied to its destination alone."""
        destination = self._filter_value(request.destination, ["destination"])
        return request.model_copy(update={"destination": destination})

    def _filter_http(
        self, requests: list[ServiceRequest], prefixes: list[str]
    ) -> list[ServiceRequest]:
        """Return copies of HTTP requests with the rules applied, leaving out the ignored ones."""
        filtered = []
        for sent in requests:
            request = self._filter_value(sent.request, [f"{prefix}http" for prefix in prefixes])
            if request != IGNORED:
                filtered.append(sent.model_copy(update={"request": request}))
        return filtered

    def _filter_failure(self, failure: Failure | None) -> Failure | None:
        """Return a copy of an error with the rules applied, or None if there is no error."""
        if failure is None:
            return None
        if self._rules.errors == "type":
            self.matched.add(_ERRORS_RULE)
        return replace(
            failure,
            message=self.mask(failure.message),
            traits=self._filter_entries(failure.traits, ["error"]),
            members=[*filter(None, map(self._filter_failure, failure.members))],
        )

    def _filter_value(self, value: Any, addresses: list[str]) -> Any:
        """Return an encoded value with the rules applied, or IGNORED if a rule ignores all of it.

        `addresses` are all the ways in which a rule may name this value.
        """
        if self._matches("ignore", self._rules.ignore, addresses):
            return IGNORED
        if isinstance(value, float) and self._rules.tolerance:
            self.matched.add(f"tolerance: {self._rules.tolerance}")
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, list):
            items = [
                self._filter_value(item, [f"{address}.{index}" for address in addresses])
                for index, item in enumerate(value)
            ]
            unordered = self._matches("unordered", self._rules.unordered, addresses)
            return sorted(items, key=_sort_key) if unordered else items
        if isinstance(value, dict) and "$type" in value:
            return self._filter_object(value, addresses)
        if isinstance(value, dict):
            return self._filter_entries(value, addresses)
        return value

    def _filter_object(self, encoded: dict[str, Any], addresses: list[str]) -> dict[str, Any]:
        """Return an encoded object with the rules applied.

        A rule addresses the object's contents and its traits as if both were the object's own keys.
        """
        contents, filtered = encoded.get("value"), dict(encoded)
        if not encoded.get("$keyed"):
            filtered["value"] = self._filter_value(contents, addresses)
        elif isinstance(contents, dict):
            filtered["value"] = self._filter_entries(contents, addresses)
        else:
            filtered["value"] = list(self._filter_pairs(contents or [], addresses))
        if traits := self._filter_entries(filtered.pop("$traits", {}), addresses):
            filtered["$traits"] = traits
        return filtered

    def _filter_pairs(self, pairs: list[Any], addresses: list[str]) -> Iterator[list[Any]]:
        """Yield the filtered [key, value] pairs of a mapping, leaving out the ignored ones."""
        for key, item in pairs:
            inner = _child_addresses(addresses, key if isinstance(key, str) else canonical(key))
            if not self._matches("ignore", self._rules.ignore, inner):
                yield [self._filter_value(key, []), self._filter_value(item, inner)]

    def _filter_entries(self, entries: dict[str, Any], addresses: list[str]) -> dict[str, Any]:
        """Return a dict without its ignored entries, with keys masked and values filtered."""
        kept: dict[str, Any] = {}
        for key, item in entries.items():
            inner = _child_addresses(addresses, key)
            if not self._matches("ignore", self._rules.ignore, inner):
                name = self.mask(key)
                # Keys that mask alike must not overwrite each other.
                while name in kept:
                    name += "'"
                kept[name] = self._filter_value(item, inner)
        return kept

    def _matches(self, kind: str, rules: Sequence[str], addresses: list[str]) -> bool:
        """Check whether any of the rules matches an address, and add those that do to `matched`."""
        hits = {
            f"{kind}: {rule}"
            for rule in rules
            if any(map(_compile_rule(rule).fullmatch, addresses))
        }
        self.matched |= hits
        return bool(hits)

    def mask(self, text: str) -> str:
        """Return the text with MASKED for each match of a `mask` rule, and note those rules."""
        for rule in self._rules.mask:
            masked = re.sub(rule, lambda found: MASKED if found[0] else "", text)
            if masked != text:
                self.matched.add(f"mask: {rule}")
            text = masked
        return text


def _child_addresses(addresses: list[str], key: str) -> list[str]:
    """Return the addresses of the entry `key` inside the value that has these addresses."""
    key = key.replace(".", _KEY_DOT)
    return [
        f"{address}{_TABLE_DOT if _FILE_ADDRESS.fullmatch(address) else '.'}{key}"
        for address in addresses
    ]


def _sort_key(value: Any) -> tuple[str, Any]:
    """Return a sort key for an encoded value. Floats sort as numbers, so close ones stay close."""
    if isinstance(value, list):
        return "list", [_sort_key(item) for item in value]
    if isinstance(value, dict):
        return "dict", [(key, _sort_key(value[key])) for key in sorted(value)]
    return ("float", value) if isinstance(value, float) else ("other", canonical(value))


@cache
def _compile_rule(rule: str) -> re.Pattern[str]:
    """Compile an `ignore` or `unordered` rule into a pattern for addresses.

    In a rule, `a[b]` is the same as `a.b`, and `*` matches any text within one key.
    """
    dotted = re.sub(r"\[([^]]*)\]", r".\1", rule)
    literals = [part.split(".") for part in dotted.split("*")]
    dot = f"[.{_KEY_DOT}{_TABLE_DOT}]"
    patterns = [dot.join(map(re.escape, words)) for words in literals]
    match literals:
        case [_, *_, ["", extension]]:
            # The rule ends like `*.log`, whose last dot must not lead into a database's tables.
            patterns[-1] = f"[.{_KEY_DOT}]{re.escape(extension)}"
    return re.compile(f"[^.{_TABLE_DOT}]*".join(patterns))
