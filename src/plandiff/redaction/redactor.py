"""The one redactor. It learns the secrets of a run or a capture, and takes them out everywhere."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from plandiff.errors import UsageError
from plandiff.redaction import forms, marks, paths, vendors
from plandiff.redaction.spellings import SHORTEST, Spellings
from plandiff.redaction.walking import WRAPPED, rewrite
from plandiff.worker.placeholders import PLACEHOLDER
from plandiff.worker.secrets import words_of

T = TypeVar("T")

# No form of a secret is shorter, and a longer text is not worth remembering between runs.
_SHORTEST_FORM, _LONGEST_REMEMBERED = 8, 400
# AUTH_DEBUG=1 must not take every 1 out of a report.
_SHORTEST_VARIABLE = 6


def compile_patterns(texts: Iterable[str]) -> list[re.Pattern[str]]:
    try:
        return [re.compile(text) for text in texts]
    except re.error as error:
        raise UsageError(f"--redact {error.pattern!r} is no regular expression: {error}") from error


class Redactor:
    def __init__(self, patterns: Sequence[re.Pattern[str]] = ()) -> None:
        """Whatever one of the `patterns` matches is a secret too."""
        self._patterns = patterns
        self._spellings = Spellings()
        self._marks: dict[str, str] = {}
        # Secrets with their names. They get marks late, once those in the texts are all known.
        self._waiting: dict[str, str] = {}
        self._taken: set[str] = set()
        self._numbers: Counter[str] = Counter()
        self._supplied: dict[str, str] = {}

    def copy(self) -> "Redactor":
        other = Redactor(self._patterns)
        other._spellings, other._supplied = self._spellings.copy(), self._supplied
        other._marks, other._waiting = dict(self._marks), dict(self._waiting)
        other._taken = set(self._taken)
        return other

    def learn_environment(self) -> "Redactor":
        return self.supply(marks.supplied()).learn_variables(dict(os.environ))

    def supply(self, values: Mapping[str, str]) -> "Redactor":
        """Learn the values that a run gets in place of these marks."""
        self._supplied = {**self._supplied, **values}
        self._taken.update(values)
        for mark, value in values.items():
            self._add("", value)
            self._waiting.pop(value, None)
            self._marks.setdefault(value, mark)
        return self

    def secrets_by_mark(self) -> dict[str, str]:
        """Return each secret that has been taken out of something so far."""
        return {mark: secret for secret, mark in self._marks.items()}

    def learn_variables(self, variables: dict[str, str]) -> "Redactor":
        # Not by a vendor's shape: that finds a token wherever it turns up, and costs an import.
        for name, value in sorted(variables.items()):
            for _, secret in (*forms.secrets_named(name, value), *forms.secrets_within(value)):
                if len(secret) >= _SHORTEST_VARIABLE:
                    self._add(name, secret)
        return self

    def learn(self, *values: object) -> "Redactor":
        self._read(values)
        return self

    def redact(self, value: T) -> T:
        """For a file that is run again: a secret has one mark, however it is escaped."""
        return self._rewrite(value, self._read(value), self._text)

    def conceal(self, value: T, roots: paths.Roots = ()) -> T:
        """For a report: paths are relative, and texts that differ still do."""
        return self._rewrite(
            value,
            self._read(value),
            lambda text: paths.relative(self._text(text, telling=True), roots),
        )

    def fits(self, marked: str, text: str) -> bool:
        """Whether `text` has a secret wherever `marked` has a mark, and is otherwise the same."""
        if marks.bind(marked, text) is None:
            return False
        bound = marks.bind(self._text(marked), self._text(text))
        return bound is not None and all(
            mark == found or (mark not in self._supplied and found in self._marks.values())
            for mark, found in bound
        )

    def _read(self, value: object) -> set[str]:
        """Learn the secrets in a value, and return its texts."""
        texts: set[str] = set()

        def read(item: Any, name: str) -> Any:
            if name:
                for found in _named(item, name):
                    self._add(*found)
            if (text := str(item)) not in texts:
                texts.add(text)
                if len(text) >= _SHORTEST_FORM:
                    search = _remembered if len(text) <= _LONGEST_REMEMBERED else _within
                    for found in search(text):
                        self._add(*found)
                    if marks.START in text:
                        self._taken.update(marks.MARK.findall(text))
            return item

        rewrite(value, read)
        return texts

    def _add(self, name: str, secret: str) -> None:
        if secret not in self._spellings.known and secret not in self._marks:
            self._waiting.setdefault(secret, name)
            if len(secret) >= SHORTEST:
                self._spellings.add(secret)

    def _rewrite(self, value: T, texts: set[str], change: Callable[[str], str]) -> T:
        changed = {text: new for text in texts if (new := change(text)) != text}
        tiny = {t for t in texts if len(t) < SHORTEST and (t in self._waiting or t in self._marks)}

        def replace(item: Any, name: str) -> Any:
            # Too short to look for, so it is taken out only where its name gives it away.
            if item in tiny and (item in self._supplied.values() or any(_named(item, name))):
                return self._mark(item)
            new = changed.get(str(item), item)
            is_whole = isinstance(item, str) or self._patterns or marks.MARK.fullmatch(str(new))
            return new if is_whole else item

        return rewrite(value, replace) if changed or tiny else value

    def _text(self, text: str, *, telling: bool = False) -> str:
        if marks.START in text and len(pieces := marks.MARK.split(text)) > 1:
            pieces[::2] = [self._text(piece, telling=telling) for piece in pieces[::2]]
            return "".join(pieces)
        # Found first and replaced after, so that one secret cannot hide another that overlaps it.
        spans = list(self._spellings.find(text))
        for pattern in self._patterns:
            spans += [(*found.span(), found[0]) for found in pattern.finditer(text) if found[0]]
        if not spans:
            return text
        pieces, done = [], 0
        for start, end, spelling in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end > done:
                secret, way = self._spellings.known.get(spelling, (spelling, ""))
                mark = self._mark(secret)
                pieces += [text[done:start], f"{mark[:-1]}_AS_{way}]" if way and telling else mark]
                done = end
        return "".join(pieces) + text[done:]

    def _mark(self, secret: str) -> str:
        if secret not in self._marks:
            self._waiting.setdefault(secret, "")
            for waiting, name in self._waiting.items():
                self._marks[waiting] = self._new_mark(name)
            self._waiting.clear()
        return self._marks[secret]

    def _new_mark(self, name: str) -> str:
        stem = re.sub(r"[^A-Z0-9]", "_", words_of(name).upper())
        # A dict may have a secret for a key, and so for the name of another.
        if not stem or any(self._spellings.find(name)):
            stem = "SECRET"
        mark = marks.mark_for(stem)
        while mark in self._taken:
            self._numbers[stem] += 1
            mark = marks.mark_for(f"{stem}_{self._numbers[stem] + 1}")
        self._taken.add(mark)
        return mark


def _named(item: Any, name: str) -> Iterable[tuple[str, str]]:
    text = str(item)
    if name.endswith(WRAPPED):
        is_real = text and marks.START not in text and PLACEHOLDER not in text
        return [(name.removesuffix(WRAPPED), text)] if is_real else []
    if isinstance(item, str) or (isinstance(item, int) and len(text) >= SHORTEST):
        return forms.secrets_named(name, text)
    return []


def _within(text: str) -> tuple[tuple[str, str], ...]:
    found = [*forms.secrets_within(text), *vendors.tokens_in(text)]

    def read(item: Any, name: str) -> Any:
        found.extend(_named(item, name))
        return item

    # JSON in a text may have its secret further below the name that gives it away.
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            rewrite(json.loads(text), read)
    return tuple(found)


_remembered = lru_cache(maxsize=4096)(_within)
