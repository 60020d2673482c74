"""Telling a secret by its name."""

import re
from functools import lru_cache
from typing import Literal

_SECRET_NAME = re.compile(
    r"KEYS?(_|$)|TOKENS?(_|$)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|CONNECTION_?STR"
    r"|(^|_)(AUTH|AUTHORIZATION|PASS|PAT|DSN|SAS|WEBHOOK)(_|$)|._PWD$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"^sk-|://[^/\s@]*:[^/\s@]+@|PRIVATE KEY|(?i:password|accountkey)=")

# These are matched against a name's words in lower case, joined by `_`.
_CERTAIN = re.compile(
    r"(passw(or)?ds?|passphrase|passcode|pwd|secrets?|credentials?|creds|cookies?|token|contrase.a"
    r"|(api|access|secret|priv|private|account|auth|client|service|db|database|signing|encryption"
    r"|subscription|license|master|functions)_?keys?|(db|database|key|smtp|user|admin)_?pass"
    r"|(^|_)(sas|webhook(_url)?))(_(value|str|string|hash|header|\d+))?$"
)
_LIKELY = re.compile(r"(^|_)(auth|authorization|sig)(_header)?$")
_ORDINARY = re.compile(
    r"(^|_)(region|location|host|server|port|domain|endpoint|ur[il]|path|file|dir|sock|database"
    r"|user|username|email|name|id|type|kind|mode|method|scheme|provider|scopes?|status|enabled"
    r"|version|format|title|description|required|count|length|limit|age|expires|expiry|at|amount"
    r"|samesite|theme|lang|locale"
    r"|(sort|partition|primary|foreign|row|cache|idempotency|routing|object|public|run)_?keys?"
    r"|(page|next|continuation|cancellation|stop|eos|pad)_?token|(max|total)\w*_tokens)$"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_GENERATED = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[^\W_]{13})[\w+/=%-]{16,}")
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]{0,19}([ _][a-z]{1,19})*")

Suspicion = Literal["certain", "likely", "possible", "none", "ordinary"]


def is_secret(name: str, value: str) -> bool:
    """Whether to keep a variable from a worker. A mistake costs little, so a doubt is enough."""
    # MAX_TOKENS=256 is a setting.
    if value.isdigit() and name.upper().endswith("TOKENS"):
        return False
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


def holds_secret(name: str, value: str) -> bool:
    """Whether to take a value out of what is written, where a mistake spoils a case or a report."""
    match suspicion(name):
        case "certain":
            # The shell's own PWD is a folder.
            return not (name in ("PWD", "OLDPWD") and value.startswith("/"))
        case "likely":
            return not _PLAIN_WORDS.fullmatch(value)
        case "possible":
            return bool(_GENERATED.fullmatch(value))
    return False


@lru_cache(maxsize=4096)
def suspicion(name: str) -> Suspicion:
    """`ordinary` is a name that is no secret's even among credentials, such as a region."""
    words = words_of(name)
    if _ORDINARY.search(words) and "webhook" not in words:
        return "ordinary"
    if _CERTAIN.search(words):
        return "certain"
    if _LIKELY.search(words):
        return "likely"
    if _SECRET_NAME.search(words) or words.endswith("signature"):
        # SHOP_KEY is a variable and so a secret, where `order_key` is most often a field.
        is_variable = name.isupper() and "_" in name and not re.search("dsn|connection", words)
        return "certain" if is_variable else "possible"
    return "none"


def words_of(name: str) -> str:
    return "_".join(_WORD.findall(name[-64:])).lower()
