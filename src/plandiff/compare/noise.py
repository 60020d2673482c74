"""Applying a case's `compare` rules to a trace, and noting which of them matched anything."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from plandiff.cases.case import Run
from plandiff.cases.model_settings import TOOLS
from plandiff.cases.tables import Compare
from plandiff.trace import Call, Request, Sent, Trace, canonical
from plandiff.worker.wire import Failure

_TIMINGS = (
    r"(?<=CPU times: ).*|(?<=Wall time: ).*"
    r"|(?:The slowest run took .*\n)?\S+ \S+ \S+ \S+ \S+ per loop \(mean .*"
)

IGNORED = "<ignored>"
MASKED = "<masked>"

_ERRORS_RULE = "errors: type"
# Stands in an address for a dot inside a key, such as a file's name, which `*` may cross.
_KEY_DOT = "\0"
# Stands between a database and its table, which the `*.log` that ends a rule must not reach.
_TABLE_DOT = "\1"
_FILE = re.compile(f"files\\.[^.{_TABLE_DOT}]*")


def rule_names(rules: Compare) -> list[str]:
    kinds = {"ignore": rules.ignore, "mask": rules.mask, "unordered": rules.unordered}
    names = [f"{kind}: {rule}" for kind, listed in kinds.items() for rule in listed]
    if rules.tolerance:
        names.append(f"tolerance: {rules.tolerance}")
    if rules.errors == "type":
        names.append(_ERRORS_RULE)
    return names


class Filter:
    def __init__(self, rules: Compare) -> None:
        self._rules = rules
        self.matched: set[str] = set()

    def quieten(self, trace: Trace) -> Trace:
        if not rule_names(self._rules):
            return trace
        effects = trace.effects and {k: self._value(v, [k]) for k, v in trace.effects.items()}
        steps = [self._call(step, [f"steps.{n}."]) for n, step in enumerate(trace.steps, 1)]
        quiet = {
            "result": self._value(trace.result, ["result"]),
            "returned": self._value(trace.returned, ["result"]),
            "error": self._failure(trace.error),
            "steps": steps,
            "requests": self._requests(trace.requests, [""]),
            "planning": [self._with_quiet_destination(request) for request in trace.planning],
            "http": self._http(trace.http, [""]),
            "effects": effects,
        }
        return trace.model_copy(update=quiet)

    def _call(self, call: Call, prefixes: list[str]) -> Call:
        prefixes = [*prefixes, f"{call.function}.", ""]
        received = self._value(call.received, [f"{prefix}received" for prefix in prefixes])
        quiet = {
            "received": {} if received == IGNORED else received,
            "value": self._value(call.value, [f"{prefix}value" for prefix in prefixes]),
            "error": self._failure(call.error),
            "requests": self._requests(call.requests, prefixes),
            "http": self._http(call.http, prefixes),
            "calls": [self._call(inner, []) for inner in call.calls],
        }
        return call.model_copy(update=quiet)

    def _requests(self, requests: list[Request], prefixes: list[str]) -> list[Request]:
        quiet = []
        for request in requests:
            messages = self._value(request.messages, [f"{p}messages" for p in prefixes])
            settings = self._value(request.settings, [f"{p}settings" for p in prefixes])
            if settings == IGNORED:
                # What a model may do is more than a setting, and takes a rule of its own.
                tools = {name: item for name, item in request.settings.items() if name in TOOLS}
                settings = self._entries(tools, [f"{p}settings" for p in prefixes])
            destination = self._value(request.destination, [f"{p}destination" for p in prefixes])
            parts = {"messages": messages, "settings": settings, "destination": destination}
            quiet.append(request.model_copy(update=parts))
        return quiet

    def _with_quiet_destination(self, request: Request) -> Request:
        destination = self._value(request.destination, ["destination"])
        return request.model_copy(update={"destination": destination})

    def _http(self, requests: list[Sent], prefixes: list[str]) -> list[Sent]:
        quiet = [
            (sent, self._value(sent.request, [f"{p}http" for p in prefixes])) for sent in requests
        ]
        return [
            sent.model_copy(update={"request": kept}) for sent, kept in quiet if kept != IGNORED
        ]

    def _failure(self, failure: Failure | None) -> Failure | None:
        if failure is None:
            return None
        if self._rules.errors == "type":
            self.matched.add(_ERRORS_RULE)
        return replace(
            failure,
            message=self.mask(failure.message),
            traits=self._entries(failure.traits, ["error"]),
            members=[*filter(None, map(self._failure, failure.members))],
        )

    def _value(self, value: Any, addresses: list[str]) -> Any:
        """`addresses` are all the ways that a rule may spell this value's place."""
        if self._matches("ignore", self._rules.ignore, addresses):
            return IGNORED
        if isinstance(value, float) and self._rules.tolerance:
            self.matched.add(f"tolerance: {self._rules.tolerance}")
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, list):
            items = [self._value(v, [f"{a}.{i}" for a in addresses]) for i, v in enumerate(value)]
            unordered = self._matches("unordered", self._rules.unordered, addresses)
            return sorted(items, key=_rank) if unordered else items
        if isinstance(value, dict) and "$type" in value:
            return self._object(value, addresses)
        if isinstance(value, dict):
            return self._entries(value, addresses)
        return value

    def _object(self, encoded: dict[str, Any], addresses: list[str]) -> dict[str, Any]:
        """Its contents and its traits are both addressed as if they were the object's own keys."""
        contents, quiet = encoded.get("value"), dict(encoded)
        if not encoded.get("$keyed"):
            quiet["value"] = self._value(contents, addresses)
        elif isinstance(contents, dict):
            quiet["value"] = self._entries(contents, addresses)
        else:
            quiet["value"] = list(self._pairs(contents or [], addresses))
        if traits := self._entries(quiet.pop("$traits", {}), addresses):
            quiet["$traits"] = traits
        return quiet

    def _pairs(self, pairs: list[Any], addresses: list[str]) -> Iterator[list[Any]]:
        for key, item in pairs:
            inner = _below(addresses, key if isinstance(key, str) else canonical(key))
            if not self._matches("ignore", self._rules.ignore, inner):
                yield [self._value(key, []), self._value(item, inner)]

    def _entries(self, entries: dict[str, Any], addresses: list[str]) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        for key, item in entries.items():
            inner = _below(addresses, key)
            if not self._matches("ignore", self._rules.ignore, inner):
                name = self.mask(key)
                # Keys that mask alike must not overwrite each other.
                while name in kept:
                    name += "'"
                kept[name] = self._value(item, inner)
        return kept

    def _matches(self, kind: str, rules: Sequence[str], addresses: list[str]) -> bool:
        hits = {f"{kind}: {r}" for r in rules if any(map(_pattern(r).fullmatch, addresses))}
        self.matched |= hits
        return bool(hits)

    def mask(self, text: str) -> str:
        for rule in self._rules.mask:
            masked = re.sub(rule, lambda found: MASKED if found[0] else "", text)
            if masked != text:
                self.matched.add(f"mask: {rule}")
            text = masked
        return text


def _below(addresses: list[str], key: str) -> list[str]:
    key = key.replace(".", _KEY_DOT)
    return [f"{a}{_TABLE_DOT if _FILE.fullmatch(a) else '.'}{key}" for a in addresses]


def _rank(value: Any) -> tuple[str, Any]:
    """A sort key under which floats that are close stay close, as their texts would not."""
    if isinstance(value, list):
        return "list", [_rank(item) for item in value]
    if isinstance(value, dict):
        return "dict", [(key, _rank(value[key])) for key in sorted(value)]
    return ("float", value) if isinstance(value, float) else ("other", canonical(value))


@cache
def _pattern(rule: str) -> re.Pattern[str]:
    dotted = re.sub(r"\[([^]]*)\]", r".\1", rule)
    literals = [part.split(".") for part in dotted.split("*")]
    dot = f"[.{_KEY_DOT}{_TABLE_DOT}]"
    patterns = [dot.join(map(re.escape, words)) for words in literals]
    match literals:
        case [_, *_, ["", extension]]:
            patterns[-1] = f"[.{_KEY_DOT}]{re.escape(extension)}"
    return re.compile(f"[^.{_TABLE_DOT}]*".join(patterns))


def rules_for(run: Run) -> Compare:
    """Return the run's `compare` rules. A notebook's also mask what `%time` and `%timeit` print."""
    if "notebook" not in (run.old.style, run.modern.style):
        return run.compare
    return replace(run.compare, mask=(*run.compare.mask, _TIMINGS))
