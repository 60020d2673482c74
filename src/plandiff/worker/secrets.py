"""This module judges whether a value is a secret, mostly by the name that the value has."""

import re
from functools import lru_cache
from typing import Literal

_SECRET_NAME = re.compile(
    r"KEYS?(_|$)|TOKENS?(_|$)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|CONNECTION_?STR"
    r"|(^|_)(AUTH|AUTHORIZATION|PASS|PAT|DSN|SAS|WEBHOOK)(_|$)|._PWD$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"^sk-|://[^/\s@]*:[^/\s@]+@|PRIVATE KEY|(?i:password|accountkey)=")

# The next three patterns are matched against a name in snake case, as `name_in_snake_case` returns
# it.
_CERTAIN_NAME = re.compile(
    r"(passw(or)?ds?|passphrase|passcode|pwd|secrets?|credentials?|creds|cookies?|token|contrase.a"
    r"|(api|access|secret|priv|private|account|auth|client|service|db|database|signing|encryption"
    r"|subscription|license|master|functions)_?keys?|(db|database|key|smtp|user|admin)_?pass"
    r"|(^|_)(sas|webhook(_url)?))(_(value|str|string|hash|header|\d+))?$"
)
_LIKELY_NAME = re.compile(r"(^|_)(auth|authorization|sig)(_header)?$")
_ORDINARY_NAME = re.compile(
    r"(^|_)(region|location|host|server|port|domain|endpoint|ur[il]|path|file|dir|sock|database"
    r"|user|username|email|name|id|type|kind|mode|method|scheme|provider|scopes?|status|enabled"
    r"|version|format|title|description|required|count|length|limit|age|expires|expiry|at|amount"
    r"|samesite|theme|lang|locale"
    r"|(sort|partition|primary|foreign|row|cache|idempotency|routing|object|public|run)_?keys?"
    r"|(page|next|continuation|cancellation|stop|eos|pad)_?token|(max|total)\w*_tokens)$"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
# This matches a value that looks random: a long run of both letters and digits.
_GENERATED_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[^\W_]{13})[\w+/=%-]{16,}")
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]{0,19}([ _][a-z]{1,19})*")

Suspicion = Literal["certain", "likely", "possible", "none", "ordinary"]


def is_secret(name: str, value: str) -> bool:
    """Check whether an environment variable may be a secret, which a worker must not get.

    A false alarm costs little here, so any sign in the name or in the value is enough.
    """
    # A variable such as MAX_TOKENS=256 is only a setting.
    if value.isdigit() and name.upper().endswith("TOKENS"):
        return False
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


def holds_secret(name: str, value: str) -> bool:
    """Check whether a named value is a secret that must be redacted from what plandiff writes.

    A false alarm spoils a case or a report. So the less the name suggests a secret, the more the
    value has to look like one.
    """
    match suspicion_level(name):
        case "certain":
            # The shell's own PWD is a folder.
            return not (name in ("PWD", "OLDPWD") and value.startswith("/"))
        case "likely":
            return not _PLAIN_WORDS.fullmatch(value)
        case "possible":
            return bool(_GENERATED_VALUE.fullmatch(value))
    return False


@lru_cache(maxsize=4096)
def suspicion_level(name: str) -> Suspicion:
    """Return how strongly a name suggests that its value is a secret.

    The levels are "certain", "likely", "possible", "none" and "ordinary". An "ordinary" name, such
    as `region`, holds no secret even where it stands among credentials.
    """
    words = name_in_snake_case(name)
    if _ORDINARY_NAME.search(words) and "webhook" not in words:
        return "ordinary"
    if _CERTAIN_NAME.search(words):
        return "certain"
    if _LIKELY_NAME.search(words):
        return "likely"
    if _SECRET_NAME.search(words) or words.endswith("signature"):
        # SHOP_KEY is an environment variable and so a secret, but `order_key` is usually a field.
        is_variable = name.isupper() and "_" in name and not re.search("dsn|connection", words)
        return "certain" if is_variable else "possible"
    return "none"


def name_in_snake_case(name: str) -> str:
    """Return a name in snake case, as `api_key` for `apiKey`. Only its last 64 characters count."""
    return "_".join(_WORD.findall(name[-64:])).lower()
