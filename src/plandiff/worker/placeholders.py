"""The made-up values that a run gets in place of secrets.

Each variable's is its own, so that the sides differ if they send different secrets. It has the
shape of the real value, so that code which parses that value can parse the placeholder.
"""

import contextlib
import hashlib
import json
import re
from typing import Any

PLACEHOLDER = "plandiff-placeholder"
# How the mark begins that a case has in place of a secret.
MARK_START = "[redacted:"
# Names those of the model's variables that the user has not set.
MADE_UP = "PLANDIFF_MADE_UP"

_URL = re.compile(r"([A-Za-z][\w+.-]*)://([^/]*@)?[^/?#]*?(:\d+)?([/?#].*)?", re.DOTALL)
_CONNECTION_STRING = re.compile(r"[A-Za-z ]+=[^;]*(;[A-Za-z ]+=[^;]*)+;?")
_UUID = re.compile(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
# A vendor's prefix, a body of hex or base64, and its padding.
_KEY = re.compile(
    r"([sp]k[-_](?:live_|test_)?|xox\w-|gh[pousr]_|hf_)?(?=.*[^\W_]{13})([\w+/.-]{16,})(={0,2})",
    re.ASCII,
)
# These are digits of hex, base32 and base64 alike.
_ANY_BASE = "abcdef234567"


def plain_placeholder(name: str) -> str:
    """Return the placeholder of a value that has no particular shape."""
    return f"{PLACEHOLDER}-{_slug(name)}"


def placeholder_for(name: str, value: str) -> str:
    if not value or PLACEHOLDER in value:
        return value
    if value.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.dumps(_in_json(name, json.loads(value)))
    if url := _URL.fullmatch(value):
        scheme, login, port, path = url.groups("")
        login, path = login and f"user:{PLACEHOLDER}@", path and f"/{_slug(name)}"
        return f"{scheme}://{login}{plain_placeholder(name)[:63].rstrip('-')}.invalid{port}{path}"
    if _CONNECTION_STRING.fullmatch(value):
        pairs = (entry.partition("=") for entry in value.split(";") if entry)
        return ";".join(f"{k}={placeholder_for(f'{name}_{k}', v)}" for k, _, v in pairs)
    if value.isascii() and value.isdigit():
        return _drawn(name, "123456789", len(value))
    if _UUID.fullmatch(value):
        return f"aaaaaaaa-aaaa-4aaa-aaaa-{_drawn(name, _ANY_BASE, 12)}"
    if key := _KEY.fullmatch(value):
        prefix, body, padding = key.groups("")
        # Mostly one letter, so that nobody takes it for a real key.
        made_up = _drawn(name, _ANY_BASE, 10).rjust(len(body), "a")
        return prefix + (made_up.upper() if body.isupper() else made_up) + padding
    return plain_placeholder(name)


def _in_json(name: str, data: Any) -> Any:
    if isinstance(data, dict):
        # A key that is no plain word may be the secret itself.
        keys = [k if re.fullmatch("[A-Za-z_]+", k) else f"key{n}" for n, k in enumerate(data)]
        return {k: _in_json(f"{name}_{k}", v) for k, v in zip(keys, data.values(), strict=True)}
    if isinstance(data, list):
        return [_in_json(f"{name}_{number}", item) for number, item in enumerate(data)]
    if type(data) in (int, float):
        return type(data)(placeholder_for(name, str(abs(int(data)))))
    return placeholder_for(name, data) if isinstance(data, str) else data


def _slug(name: str) -> str:
    return re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")


def _drawn(name: str, alphabet: str, length: int) -> str:
    digest = hashlib.shake_256(name.encode(errors="replace")).digest(length)
    return "".join(alphabet[byte % len(alphabet)] for byte in digest)


# What connectors and the old SDK's settings helpers insist on, whatever they then talk to.
MODEL_PLACEHOLDERS = {
    "OPENAI_API_KEY": plain_placeholder("OPENAI_API_KEY"),
    "OPENAI_CHAT_MODEL_ID": "gpt-4o-mini",
    "OPENAI_TEXT_MODEL_ID": "gpt-3.5-turbo-instruct",
    "OPENAI_EMBEDDING_MODEL_ID": "text-embedding-3-small",
    "AZURE_OPENAI_API_KEY": plain_placeholder("AZURE_OPENAI_API_KEY"),
    "AZURE_OPENAI_ENDPOINT": "https://plandiff.invalid",
    "AZURE_OPENAI_API_VERSION": "2024-02-01",
    "AZURE_OPENAI_DEPLOYMENT_NAME": "gpt-4o-mini",
    "AZURE_OPENAI_CHAT_DEPLOYMENT_NAME": "gpt-4o-mini",
    "AZURE_OPENAI_EMBEDDING_DEPLOYMENT_NAME": "text-embedding-3-small",
}
# How the names of all the variables begin that the SDK and its client read.
MODEL_PREFIXES = ("OPENAI_", "AZURE_OPENAI_")
