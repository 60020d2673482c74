"""Tokens that are known by their shape alone, as detect-secrets has them."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

# Not its entropy, address and Artifactory rules, which take hashes and order ids for secrets.
# Its rules for a name and a value take a line of code at a time; `forms` does that for any text.
_PLUGINS = (
    *("aws", "discord", "github_token", "gitlab_token", "jwt", "mailchimp", "openai"),
    *("pypi_token", "sendgrid", "slack", "square_oauth", "stripe", "telegram_token", "twilio"),
)
# It knows only the OpenAI keys that have the vendor's name encoded in them.
_OTHER_KEY = re.compile(r"\bsk-[\w-]{20}")

_LONG_WORD = re.compile(r"(?<![\w-])[\w-]{20,}", re.ASCII)
_UNLIKE_A_NAME = re.compile(r"\d|[A-Z]{3}|[a-z]{20}|^sk-")
_HASH_OR_UUID = re.compile(r"[\da-fA-F-]+")
_REST = re.compile(r"[\w-]*(?:\.[\w-]{8,})*", re.ASCII)
# Some of the patterns are quadratic, so each sees only this much around a long word.
_BEFORE, _AFTER = 80, 400


def tokens_in(text: str) -> Iterator[tuple[str, str]]:
    """Each token, after its vendor's name."""
    searched = 0
    for word in _LONG_WORD.finditer(text):
        if word.start() < searched or _HASH_OR_UUID.fullmatch(word[0]):
            continue
        if _UNLIKE_A_NAME.search(word[0]):
            searched = word.start() + _AFTER // 2
            window = max(word.start() - _BEFORE, 0), word.start() + _AFTER
            for vendor, pattern in _patterns():
                for found in pattern.finditer(text, *window):
                    # A group is the secret if the rest is context, and otherwise a mere prefix.
                    group = 1 if pattern.groups and len(found[1] or "") >= 20 else 0
                    rest = _REST.match(text, found.end(group))
                    assert rest is not None
                    searched = max(searched, rest.end())
                    yield vendor, text[found.start(group) : rest.end()]
                    if rest.end() >= window[1]:
                        break


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    # Imported late, as it takes longer than ten runs. Only patterns are used: its detectors can
    # also send a token to its vendor, to see if it is live.
    from detect_secrets.plugins.base import RegexBasedDetector

    patterns = [("api_key", _OTHER_KEY)]
    for plugin in _PLUGINS:
        module = import_module(f"detect_secrets.plugins.{plugin}")
        for detector in vars(module).values():
            if RegexBasedDetector in getattr(detector, "__bases__", ()):
                patterns += [(plugin, pattern) for pattern in detector.denylist]
    return patterns
