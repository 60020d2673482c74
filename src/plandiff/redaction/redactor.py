"""Learn the secrets of a run or a capture, and replace them with marks wherever they appear.

Everything that plandiff writes or prints goes through the one Redactor class here.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from plandiff.errors import UsageError
from plandiff.redaction import detection, marks, paths, vendors
from plandiff.redaction.spellings import MIN_SECRET_LENGTH, SpellingIndex
from plandiff.redaction.walking import SECRET_VALUE_ATTRIBUTE, rewrite
from plandiff.worker.placeholders import PLACEHOLDER
from plandiff.worker.secrets import name_in_snake_case

T = TypeVar("T")

# A text that is shorter than this cannot hold a secret together with the syntax that gives it away.
_MIN_SCANNED_LENGTH = 8
# The secrets of a text that is longer than this are not worth caching between runs.
_MAX_CACHED_LENGTH = 400
# A variable's secret must be this long, or AUTH_DEBUG=1 would take every 1 out of a report.
_MIN_VARIABLE_LENGTH = 6


def compile_patterns(texts: Iterable[str]) -> list[re.Pattern[str]]:
    """Compile the regular expressions given with --redact. Raise UsageError for a bad one."""
    try:
        return [re.compile(text) for text in texts]
    except re.error as error:
        raise UsageError(f"--redact {error.pattern!r} is no regular expression: {error}") from error


class Redactor:
    """A Redactor learns secrets, and replaces each with a mark such as `[redacted:API_KEY]`.

    `supply` and the `learn` methods return the redactor itself, so that calls can be chained.
    """

    def __init__(self, patterns: Sequence[re.Pattern[str]] = ()) -> None:
        """Make a redactor that also treats every match of `patterns` as a secret."""
        self._patterns = patterns
        self._spellings = SpellingIndex()
        self._marks_by_secret: dict[str, str] = {}
        # The name of each secret that has no mark yet. Marks are given late, once all the marks
        # that already stand in the texts are known and can be avoided.
        self._unmarked: dict[str, str] = {}
        self._used_marks: set[str] = set()
        # How often a mark with each name was already in use, which numbers the next such mark.
        self._collisions: Counter[str] = Counter()
        # The values that `supply` was given, by mark.
        self._supplied: dict[str, str] = {}

    def copy(self) -> "Redactor":
        """Return a copy that can learn more secrets without changing this redactor."""
        other = Redactor(self._patterns)
        other._spellings = self._spellings.copy()
        other._supplied = self._supplied
        other._marks_by_secret = dict(self._marks_by_secret)
        other._unmarked = dict(self._unmarked)
        other._used_marks = set(self._used_marks)
        return other

    def learn_environment(self) -> "Redactor":
        """Learn the secrets in this process's environment, including those supplied for marks."""
        return self.supply(marks.supplied_secrets()).learn_variables(dict(os.environ))

    def supply(self, values: Mapping[str, str]) -> "Redactor":
        """Learn the values that a run gets in place of marks. `values` maps mark to value.

        Each value is then redacted back to the mark that it was supplied for.
        """
        self._supplied = {**self._supplied, **values}
        self._used_marks.update(values)
        for mark, value in values.items():
            self._add_secret("", value)
            self._unmarked.pop(value, None)
            self._marks_by_secret.setdefault(value, mark)
        return self

    def secrets_by_mark(self) -> dict[str, str]:
        """Return every secret that has been given a mark so far, by its mark."""
        return {mark: secret for secret, mark in self._marks_by_secret.items()}

    def learn_variables(self, variables: dict[str, str]) -> "Redactor":
        """Learn the secrets in environment variables, each under its variable's name."""
        # Vendors' token shapes are not tried here. Such a token is found anyway wherever it turns
        # up, and the patterns cost a slow import.
        for name, value in sorted(variables.items()):
            for _, secret in (
                *detection.secrets_by_name(name, value),
                *detection.secrets_in_text(value),
            ):
                if len(secret) >= _MIN_VARIABLE_LENGTH:
                    self._add_secret(name, secret)
        return self

    def learn(self, *values: object) -> "Redactor":
        """Learn the secrets in `values`, at any depth, without redacting anything."""
        self._scan(values)
        return self

    def redact(self, value: T) -> T:
        """Learn the secrets in `value`, and return it redacted for a file that is run again.

        A secret gets the same mark however it is escaped.
        """
        return self._rewrite(value, self._scan(value), self._redact_text)

    def redact_for_report(self, value: T, roots: paths.Roots = ()) -> T:
        """Learn the secrets in `value`, and return it redacted for a report.

        Paths below `roots` are made relative. The mark of an escaped secret names the escaping, so
        that texts which differed still differ.
        """
        return self._rewrite(
            value,
            self._scan(value),
            lambda text: paths.make_relative(self._redact_text(text, show_escaping=True), roots),
        )

    def matches_marked(self, marked: str, text: str) -> bool:
        """Check whether `text` equals `marked` but for having a known secret in place of each mark.

        A mark whose value was supplied matches only that value. Any other mark matches any secret.
        """
        if marks.match_marks(marked, text) is None:
            return False
        pairs = marks.match_marks(self._redact_text(marked), self._redact_text(text))
        if pairs is None:
            return False
        for mark, matched in pairs:
            if mark == matched:
                continue
            if mark in self._supplied or matched not in self._marks_by_secret.values():
                return False
        return True

    def _scan(self, value: object) -> set[str]:
        """Learn the secrets and the marks in `value`, and return all of its texts."""
        texts: set[str] = set()

        def scan_item(item: Any, name: str) -> Any:
            """Learn from one text or number, and return it unchanged."""
            if name:
                for secret_name, secret in _secrets_by_name(item, name):
                    self._add_secret(secret_name, secret)
            text = str(item)
            if text in texts:
                return item
            texts.add(text)
            if len(text) >= _MIN_SCANNED_LENGTH:
                find = _find_secrets_cached if len(text) <= _MAX_CACHED_LENGTH else _find_secrets
                for secret_name, secret in find(text):
                    self._add_secret(secret_name, secret)
                if marks.START in text:
                    self._used_marks.update(marks.MARK.findall(text))
            return item

        rewrite(value, scan_item)
        return texts

    def _add_secret(self, name: str, secret: str) -> None:
        """Remember a secret that was found under `name`, unless it is already known."""
        if secret not in self._spellings.known and secret not in self._marks_by_secret:
            self._unmarked.setdefault(secret, name)
            if len(secret) >= MIN_SECRET_LENGTH:
                self._spellings.add(secret)

    def _rewrite(self, value: T, texts: set[str], change: Callable[[str], str]) -> T:
        """Return `value` with `change` applied to each of its `texts`, and short secrets marked.

        A known secret that is too short to search for is marked only where it is a whole value:
        under any name if it was supplied, and otherwise only under a name that suggests a secret.

        Numbers are replaced too. Unless the user gave patterns, a number is replaced only if all of
        it becomes a mark.
        """
        changed = {text: new_text for text in texts if (new_text := change(text)) != text}
        short_secrets = {
            text
            for text in texts
            if len(text) < MIN_SECRET_LENGTH
            and (text in self._unmarked or text in self._marks_by_secret)
        }
        if not changed and not short_secrets:
            return value

        def replace(item: Any, name: str) -> Any:
            """Return the replacement for one text or number."""
            # A secret that is too short to search for is replaced only as a whole value, and only
            # if it was supplied or its name gives it away.
            if item in short_secrets and (
                item in self._supplied.values() or any(_secrets_by_name(item, name))
            ):
                return self._mark_for(item)
            new_item = changed.get(str(item), item)
            if isinstance(item, str) or self._patterns:
                return new_item
            # Without patterns from the user, a number is replaced only if all of it is a secret.
            return new_item if marks.MARK.fullmatch(str(new_item)) else item

        rewritten: T = rewrite(value, replace)
        return rewritten

    def _redact_text(self, text: str, *, show_escaping: bool = False) -> str:
        """Return `text` with a mark in place of each known secret and each match of a pattern.

        Marks that are already in `text` stay. With `show_escaping`, the mark of an escaped secret
        names the escaping, as in `[redacted:PASSWORD_AS_URL]`.
        """
        if marks.START in text and len(pieces := marks.MARK.split(text)) > 1:
            # The pieces at even indexes are the text between the marks.
            pieces[::2] = [
                self._redact_text(piece, show_escaping=show_escaping) for piece in pieces[::2]
            ]
            return "".join(pieces)
        # All spans are found before any is replaced, so that one secret cannot hide another that
        # overlaps it.
        spans = list(self._spellings.find(text))
        for pattern in self._patterns:
            spans += [(*match.span(), match[0]) for match in pattern.finditer(text) if match[0]]
        if not spans:
            return text
        pieces = []
        replaced_to = 0
        for start, end, spelling in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end > replaced_to:
                secret, escaping = self._spellings.known.get(spelling, (spelling, ""))
                mark = self._mark_for(secret)
                if escaping and show_escaping:
                    mark = f"{mark[:-1]}_AS_{escaping}]"
                pieces += [text[replaced_to:start], mark]
                replaced_to = end
        return "".join(pieces) + text[replaced_to:]

    def _mark_for(self, secret: str) -> str:
        """Return the mark for `secret`. If it has none, first give every unmarked secret one."""
        if secret not in self._marks_by_secret:
            self._unmarked.setdefault(secret, "")
            for unmarked_secret, name in self._unmarked.items():
                self._marks_by_secret[unmarked_secret] = self._new_mark(name)
            self._unmarked.clear()
        return self._marks_by_secret[secret]

    def _new_mark(self, name: str) -> str:
        """Reserve and return an unused mark that is made from `name`, numbered if need be."""
        stem = re.sub(r"[^A-Z0-9]", "_", name_in_snake_case(name).upper())
        # The name may itself hold a secret, because a dict can have a secret as a key.
        if not stem or any(self._spellings.find(name)):
            stem = "SECRET"
        mark = marks.mark_for(stem)
        while mark in self._used_marks:
            self._collisions[stem] += 1
            mark = marks.mark_for(f"{stem}_{self._collisions[stem] + 1}")
        self._used_marks.add(mark)
        return mark


def _secrets_by_name(item: Any, name: str) -> Iterable[tuple[str, str]]:
    """Return (name, secret) for each secret in a text or a number, judging by `name`.

    The content of a SecretStr is a secret under any name, unless it is a mark or a placeholder.
    """
    text = str(item)
    if name.endswith(SECRET_VALUE_ATTRIBUTE):
        is_real = text and marks.START not in text and PLACEHOLDER not in text
        return [(name.removesuffix(SECRET_VALUE_ATTRIBUTE), text)] if is_real else []
    if isinstance(item, str) or (isinstance(item, int) and len(text) >= MIN_SECRET_LENGTH):
        return detection.secrets_by_name(name, text)
    return []


def _find_secrets(text: str) -> tuple[tuple[str, str], ...]:
    """Return (name, secret) for each secret in any text: by syntax, by vendor and as JSON."""
    secrets = [*detection.secrets_in_text(text), *vendors.tokens_in(text)]

    def collect(item: Any, name: str) -> Any:
        """Note the secrets that `name` gives away in `item`, and return `item` unchanged."""
        secrets.extend(_secrets_by_name(item, name))
        return item

    # In JSON, a secret may be nested well below the name that gives it away, so JSON is parsed.
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            rewrite(json.loads(text), collect)
    return tuple(secrets)


_find_secrets_cached = lru_cache(maxsize=4096)(_find_secrets)
