"""Detect secrets that are not known yet, by a value's name or by the syntax around it in a text."""

import html
import json
import keyword
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from plandiff.worker.placeholders import PLACEHOLDER
from plandiff.worker.secrets import holds_secret, suspicion_level

# Each item is a name, and the secret that was found under that name.
NamedSecrets = Iterator[tuple[str, str]]

# These names suggest a secret in a URL's query, and nowhere else.
QUERY_KEYS = ("code", "key", "appid", "ticket", "signature", "session", "sid", "jwt")
# This is put before a name to say that the name comes from a URL's query.
QUERY_PREFIX = "?"

_LONG_VALUE = 256
# This matches what can stand in a secret's place: a variable, a template's slot, a mask, a remark.
_STAND_IN = re.compile(
    r"\$[A-Za-z_]+\d?|\$?\{+ ?[$A-Za-z_.]* ?\}+|<[\w -]+>|%s|[*x.…]*"
    r"|(?i:true|false|yes|no|none|null|missing|required|invalid|incorrect|expired|unknown)"
    # A line of code or of requirements may have a keyword or a version after a secret's name.
    rf"|{'|'.join(keyword.kwlist)}|[\^~<>=!]*v?\d{{1,4}}(?:\.\d{{1,3}}){{1,2}}(?:\.?(?:a|b|rc|dev|post)\d+)?"
)
_AUTH_SCHEME = re.compile(r"(?i:bearer|basic|token) +")
_COOKIE = re.compile(r"(?:^|;) *([^=;\s]+)=([^;\s]{4,})")

# The groups are the name, and the `:` or `=` with the spaces round it.
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]{3,64}+)(?:\\{0,3}["'])?( ?[:=] {0,8})(?![=/]/|=)""")
# Group 1 is a value in double quotes, and group 2 a value in single quotes. Group 3 is an escaped
# quote, as in JSON inside a string, and group 4 is the value after it.
_QUOTED_VALUE = re.compile(
    r"""(?:\w{1,16}\()?b?(?:"((?:[^"\\\n]|\\.)*+)|'((?:[^'\\\n]|\\.)*+)"""
    r"""|(\\{1,3}")(.*?)(?:(?<!\\)\3|$))""",
    re.MULTILINE,
)
_REST_OF_HEADER = re.compile(r"""[^\r\n"'\\]*""")
_CONNECTION_STRING_VALUE = re.compile(r"""\{[^}\n]{1,200}\}|[^;\n"']{1,200}(?=;)""")
_UNQUOTED_VALUE = re.compile(
    r"""(?:(?i:bearer|basic|token) )?(?:(?!&[\w.-]{1,64}[=;])[^\s;"'<>\\])*+"""
)
_SOURCE_CODE = re.compile(
    r"[A-Za-z_]++(?:\.[A-Za-z_]++)*+[(\[].*|[A-Za-z_]+\.[A-Za-z_.]+|[(\[{].*(?<!\})"
)
_PRIVATE_KEY_HEADER = re.compile(r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----")
_PRIVATE_KEY_BODY = re.compile(r"(?:\s|\\n)*+((?:[\w+/=:,\s]|\\[rn]|-(?!-))*+)")
_URL_CREDENTIALS = re.compile(r"://[^/\s:@]*+:([^/\s]{1,256})@|://(\w{20,}+)@")
_XML_ELEMENT = re.compile(
    r"<(?:[\w.-]{1,32}:)?([\w.-]{3,64}+)(?:\s[^<>]{0,256}+)?>(?:<!\[CDATA\[([^]]*+)]]>|([^<]*+))</"
)
# This matches <add key="NAME" value="VALUE"/> and <entry name="NAME">VALUE</entry>.
_NAMED_TAG = re.compile(
    r"""(?i)\s(?:name|key)=["']([\w.:-]{3,64})["'][^<>]{0,128}?"""
    r"""(?:\s(?:value|content)=["']([^"'<>]*+)|>([^<]*+)</)"""
)
_MULTIPART_FIELD = re.compile(
    r'form-data; name="([^"]{3,64})"\r\n(?:[^\r]{1,256}\r\n){0,4}\r\n([^\r]*+)'
)
_QUERY_PARAMETER = re.compile(rf"(?i)[?&]({'|'.join(QUERY_KEYS)})=([\w%.~+/=-]++)")
# A secret in a query has a digit and a letter, or is too long to be a word.
_QUERY_SECRET = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{8,}|\S{20,}")
_BEARER = re.compile(r"[Bb]earer +(?=[\w.~+/=-]{20}|[A-Za-z]*+[\d_.~+/-]\w)([\w.~+/=-]{8,}+)")


def secrets_by_name(name: str, value: str) -> NamedSecrets:
    """Yield (name, secret) for each part of `value` that is a secret, judging by `name`.

    A scheme such as "Bearer" is not part of the secret, so the value keeps its shape when redacted.
    A cookie header yields each secret cookie under the cookie's name.
    """
    value = value.strip()
    if name.startswith(QUERY_PREFIX):
        if name != QUERY_PREFIX and _QUERY_SECRET.fullmatch(value) and not _is_stand_in(value):
            yield name.removeprefix(QUERY_PREFIX), value
    elif "cookie" in name.lower() and "=" in value.rstrip("="):
        for cookie_name, content in _COOKIE.findall(value):
            if suspicion_level(cookie_name) != "ordinary" and not _is_stand_in(content):
                yield cookie_name, content
    elif holds_secret(name, value) or (
        suspicion_level(name) == "likely" and _AUTH_SCHEME.match(value)
    ):
        value = value.removeprefix(_match_at(_AUTH_SCHEME, value, 0))
        if not _is_stand_in(value):
            yield name, value


def secrets_in_text(text: str) -> NamedSecrets:
    """Yield (name, secret) for each secret that the syntax around it in `text` gives away.

    This covers assignments, XML, multipart forms, URLs, bearer tokens and private keys.
    """
    # The substring tests are cheap, and spare most texts the regular expressions.
    if ":" in text or "=" in text:
        yield from _secrets_in_assignments(text)
    if "<" in text:
        yield from _secrets_in_markup(text)
    if "form-data" in text:
        for name, value in _MULTIPART_FIELD.findall(text):
            yield from secrets_by_name(name, value)
    if "?" in text:
        for name, value in _QUERY_PARAMETER.findall(text):
            yield from secrets_by_name(QUERY_PREFIX + name, unquote(value))
    candidates = []
    if "://" in text:
        for password, token in _URL_CREDENTIALS.findall(text):
            candidates.append(("password", password or token))
    if "earer " in text:
        candidates += [("token", token.rstrip(".")) for token in _BEARER.findall(text)]
    if "PRIVATE KEY" in text:
        for header in _PRIVATE_KEY_HEADER.finditer(text):
            body = _match_at(_PRIVATE_KEY_BODY, text, header.end(), 1)
            candidates.append(("private_key", body.strip().removesuffix("\\n")))
    for name, value in candidates:
        if not _is_stand_in(value):
            yield name, value


def _is_stand_in(value: str) -> bool:
    """Check whether `value` only stands in for a secret, as a mark, `${TOKEN}` or `***` does."""
    return "[redacted" in value or PLACEHOLDER in value or bool(_STAND_IN.fullmatch(value))


def _secrets_in_markup(text: str) -> NamedSecrets:
    """Yield the secrets in XML elements, and in tags that give a name and a value."""
    pairs = []
    for name, cdata, content in _XML_ELEMENT.findall(text):
        pairs.append((name, cdata or html.unescape(content)))
    for name, attribute, content in _NAMED_TAG.findall(text):
        pairs.append((name, html.unescape(attribute or content)))
    for name, value in pairs:
        if len(value.strip()) >= 4:
            yield from secrets_by_name(name, value)


def _secrets_in_assignments(text: str) -> NamedSecrets:
    """Yield the secrets that are text as `name=value` or `name: value`.

    Such pairs occur in connection strings, URL queries, headers, JSON, XML and reprs.
    """
    position = 0
    while assignment := _ASSIGNMENT.search(text, position):
        name, position = assignment[1], assignment.end()
        if suspicion_level(name) in ("none", "ordinary"):
            continue
        if quoted := _QUOTED_VALUE.match(text, position):
            raw_value = quoted[1] or quoted[2] or quoted[4] or ""
            value = _unescape(raw_value)
            if quoted[3]:
                # A value between escaped quotes has been escaped twice.
                value = _unescape(value)
        else:
            raw_value = value = _read_unquoted_value(text, assignment)
        # A short word in running text is too often not a secret.
        secrets = list(secrets_by_name(name, value)) if len(value) >= 4 else []
        yield from secrets
        # The value is not scanned again, or a text of nothing but names would take quadratic time.
        if secrets or len(raw_value) > _LONG_VALUE:
            position += len(raw_value)


def _read_unquoted_value(text: str, assignment: re.Match[str]) -> str:
    """Return the unquoted value after `assignment`, or "" if it looks like prose or source code."""
    name, separator = assignment.groups()
    start = assignment.end()
    char_before = text[max(assignment.start() - 1, 0) : assignment.start()]
    if name.lower().endswith("cookie"):
        header = _match_at(_REST_OF_HEADER, text, start)
        return header if "=" in header or len(header) > _LONG_VALUE else ""
    in_connection_string = separator == "=" and char_before == ";"
    if in_connection_string and (value := _match_at(_CONNECTION_STRING_VALUE, text, start)):
        return value
    untrimmed = _match_at(_UNQUOTED_VALUE, text, start)
    value = untrimmed if untrimmed.startswith("{") else untrimmed.rstrip(".,:)]}")
    in_list_of_pairs = char_before in ("?", "&", ";") and separator == "="
    if in_list_of_pairs or len(untrimmed) > _LONG_VALUE:
        return value
    end = start + len(value)
    char_after = text[end : end + 1]
    is_whole_line = char_before in ("", "\n") and char_after in ("", "\r", "\n")
    is_prose = separator != "=" and value.replace("_", "").isalpha() and not is_whole_line
    # A traceback quotes lines such as `connect(password=db_password)`.
    is_code = _SOURCE_CODE.fullmatch(value) or (value.isidentifier() and value.endswith(name))
    return "" if is_prose or is_code else value


def _match_at(pattern: re.Pattern[str], text: str, position: int, group: int = 0) -> str:
    """Return a group of the pattern's match at `position`, or "" if it does not match there."""
    match = pattern.match(text, position)
    return match[group] if match else ""


def _unescape(text: str) -> str:
    """Return `text` with its JSON escapes decoded, or unchanged if they are not valid."""
    if "\\" in text:
        with suppress(ValueError):
            return str(json.loads(f'"{text}"'))
    return text
