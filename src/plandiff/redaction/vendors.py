"""Detect vendors' API tokens by their shape alone, with the patterns of detect-secrets."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

# These are the plugins of detect-secrets that are used. Its entropy, address and Artifactory rules
# are left out, because they take hashes and order ids for secrets. So are its rules for a name and
# a value, which only read a line of code at a time; `secrets_in_text` does that job for any text.
_PLUGINS = (
    *("aws", "discord", "github_token", "gitlab_token", "jwt", "mailchimp", "openai"),
    *("pypi_token", "sendgrid", "slack", "square_oauth", "stripe", "telegram_token", "twilio"),
)
# detect-secrets knows only the OpenAI keys that have the vendor's name encoded in them.
# A folder such as sk-python-hello-world has only short words in lower case, unlike a key.
_OTHER_OPENAI_KEY = re.compile(
    r"\bsk-(?!(?:[a-z]{1,15}\d{0,4}[-_]|\d{1,4}[-_])+[a-z]{0,15}\d{0,4}(?![\w-]))[\w-]{20}"
)

_LONG_WORD = re.compile(r"(?<![\w-])[\w-]{20,}", re.ASCII)
_UNLIKE_A_NAME = re.compile(r"\d|[A-Z]{3}|[a-z]{20}|^sk-")
_HASH_OR_UUID = re.compile(r"[\da-fA-F-]+")
_REST_OF_TOKEN = re.compile(r"[\w-]*(?:\.[\w-]{8,})*", re.ASCII)
# Some of the patterns are quadratic, so each sees only this many characters round a long word.
_WINDOW_BEFORE, _WINDOW_AFTER = 80, 400


def tokens_in(text: str) -> Iterator[tuple[str, str]]:
    """Yield (vendor name, token) for each token in `text` that has a known vendor's shape."""
    searched_to = 0
    for word in _LONG_WORD.finditer(text):
        if word.start() < searched_to or _HASH_OR_UUID.fullmatch(word[0]):
            continue
        if not _UNLIKE_A_NAME.search(word[0]):
            continue
        searched_to = word.start() + _WINDOW_AFTER // 2
        window_start = max(word.start() - _WINDOW_BEFORE, 0)
        window_end = word.start() + _WINDOW_AFTER
        for vendor, pattern in _vendor_patterns():
            for match in pattern.finditer(text, window_start, window_end):
                # A long first group is the token, and the rest of the match is its context. A short
                # first group is only the token's prefix.
                group = 1 if pattern.groups and len(match[1] or "") >= 20 else 0
                rest = _REST_OF_TOKEN.match(text, match.end(group))
                assert rest is not None
                searched_to = max(searched_to, rest.end())
                yield vendor, text[match.start(group) : rest.end()]
                if rest.end() >= window_end:
                    break


@cache
def _vendor_patterns() -> list[tuple[str, re.Pattern[str]]]:
    """Return (vendor name, pattern) pairs: ours for `sk-` keys, then those of detect-secrets."""
    # detect-secrets is imported late, because that takes longer than ten runs. Only its patterns
    # are used, because its detectors can also send a token to the vendor to see if it is live.
    from detect_secrets.plugins.base import RegexBasedDetector

    patterns = [("api_key", _OTHER_OPENAI_KEY)]
    for plugin in _PLUGINS:
        module = import_module(f"detect_secrets.plugins.{plugin}")
        for detector in vars(module).values():
            if RegexBasedDetector in getattr(detector, "__bases__", ()):
                patterns += [(plugin, pattern) for pattern in detector.denylist]
    return patterns
