"""This module makes the placeholders that a run gets in place of secrets.

Each variable has a different placeholder, so that the sides differ if they send different secrets.
A placeholder has the shape of the real value, so that code which parses the real value can parse
the placeholder too.
"""

import contextlib
import hashlib
import json
import re
from typing import Any

PLACEHOLDER = "plandiff-placeholder"
# This is the start of the mark that a case file has in place of a redacted secret.
REDACTION_MARK_START = "[redacted:"
# This environment variable lists the names in `MODEL_PLACEHOLDERS` that the user has not set.
MADE_UP_NAMES_VARIABLE = "PLANDIFF_MADE_UP"

_URL = re.compile(r"([A-Za-z][\w+.-]*)://([^/]*@)?[^/?#]*?(:\d+)?([/?#].*)?", re.DOTALL)
_CONNECTION_STRING = re.compile(r"[A-Za-z ]+=[^;]*(;[A-Za-z ]+=[^;]*)+;?")
_UUID = re.compile(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
# The groups are a vendor's prefix, a body in hex or base64, and the body's padding.
_API_KEY = re.compile(
    r"([sp]k[-_](?:live_|test_)?|xox\w-|gh[pousr]_|hf_)?(?=.*[^\W_]{13})([\w+/.-]{16,})(={0,2})",
    re.ASCII,
)
# These characters are valid digits in hex, base32 and base64 alike.
_DIGITS_OF_ANY_BASE = "abcdef234567"


def plain_placeholder(name: str) -> str:
    """Return the placeholder for a variable whose value has no particular shape."""
    return f"{PLACEHOLDER}-{_slugify(name)}"


def placeholder_for(name: str, value: str) -> str:
    """Return the placeholder for a variable, in the same shape as the variable's secret value.

    The shapes are JSON, a URL, a connection string, a number, a UUID and an API key. A value that
    is empty, or that already contains `PLACEHOLDER`, is returned unchanged.
    """
    if not value or PLACEHOLDER in value:
        return value
    if value.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.dumps(_json_placeholder(name, json.loads(value)))
    if url := _URL.fullmatch(value):
        return _url_placeholder(name, url)
    if _CONNECTION_STRING.fullmatch(value):
        return _connection_string_placeholder(name, value)
    if value.isascii() and value.isdigit():
        return _derive_text(name, "123456789", len(value))
    if _UUID.fullmatch(value):
        return f"aaaaaaaa-aaaa-4aaa-aaaa-{_derive_text(name, _DIGITS_OF_ANY_BASE, 12)}"
    if key := _API_KEY.fullmatch(value):
        return _api_key_placeholder(name, key)
    return plain_placeholder(name)


def _url_placeholder(name: str, url: re.Match[str]) -> str:
    """Return a URL with the real scheme and port, and a made-up login, host and path."""
    scheme, real_login, port, real_path = url.groups("")
    login = f"user:{PLACEHOLDER}@" if real_login else ""
    # One label of a host name may have at most 63 characters.
    host = plain_placeholder(name)[:63].rstrip("-")
    path = f"/{_slugify(name)}" if real_path else ""
    return f"{scheme}://{login}{host}.invalid{port}{path}"


def _connection_string_placeholder(name: str, connection_string: str) -> str:
    """Return a `key=value;key=value` string with the real keys and a placeholder for each value."""
    entries = []
    for entry in connection_string.split(";"):
        if entry:
            key, _, value = entry.partition("=")
            placeholder = placeholder_for(f"{name}_{key}", value)
            entries.append(f"{key}={placeholder}")
    return ";".join(entries)


def _api_key_placeholder(name: str, key: re.Match[str]) -> str:
    """Return a made-up API key with the real key's prefix, length and padding."""
    prefix, real_body, padding = key.groups("")
    # The body is mostly one letter, so that nobody takes it for a real key.
    body = _derive_text(name, _DIGITS_OF_ANY_BASE, 10).rjust(len(real_body), "a")
    if real_body.isupper():
        body = body.upper()
    return prefix + body + padding


def _json_placeholder(name: str, data: Any) -> Any:
    """Return a copy of parsed JSON with a placeholder for each string and each number."""
    if isinstance(data, dict):
        replaced = {}
        for index, (real_key, value) in enumerate(data.items()):
            # A key that is not a plain word may be the secret itself.
            key = real_key if re.fullmatch("[A-Za-z_]+", real_key) else f"key{index}"
            replaced[key] = _json_placeholder(f"{name}_{key}", value)
        return replaced
    if isinstance(data, list):
        return [_json_placeholder(f"{name}_{index}", item) for index, item in enumerate(data)]
    # `isinstance` would take a bool for an int.
    if type(data) in (int, float):
        digits = placeholder_for(name, str(abs(int(data))))
        return type(data)(digits)
    return placeholder_for(name, data) if isinstance(data, str) else data


def _slugify(name: str) -> str:
    """Return a name in lower case, with only letters, digits and hyphens between them."""
    return re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")


def _derive_text(name: str, alphabet: str, length: int) -> str:
    """Return `length` characters of `alphabet` that look random but depend only on `name`."""
    digest = hashlib.shake_256(name.encode(errors="replace")).digest(length)
    return "".join(alphabet[byte % len(alphabet)] for byte in digest)


# The SDK's connectors and the old SDK's settings helpers require these variables, even when their
# requests go to plandiff's own model.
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
# Every variable that the SDK and its OpenAI client read starts with one of these prefixes.
MODEL_PREFIXES = ("OPENAI_", "AZURE_OPENAI_")
