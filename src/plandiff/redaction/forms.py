"""Finding secrets in one text: by the name that it goes under, and by what it says."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from plandiff.worker.placeholders import PLACEHOLDER
from plandiff.worker.secrets import holds_secret, suspicion

# A name, and the secret that goes by it.
Found = Iterator[tuple[str, str]]

# These names are ordinary ones anywhere but in a URL's query. There they go by this prefix.
QUERY_KEYS = ("code", "key", "appid", "ticket", "signature", "session", "sid", "jwt")
IN_QUERY = "?"

_LONG = 256
# What stands where a secret would, and is none: a variable, a template's slot, a mask, a remark.
_STAND_IN = re.compile(
    r"\$[A-Za-z_]+\d?|\$?\{+ ?[$A-Za-z_.]* ?\}+|<[\w -]+>|%s|[*x.…]*"
    r"|(?i:true|false|yes|no|none|null|missing|required|invalid|incorrect|expired|unknown)"
)
_SCHEME = re.compile(r"(?i:bearer|basic|token) +")
_CRUMB = re.compile(r"(?:^|;) *([^=;\s]+)=([^;\s]{4,})")

_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]{3,64}+)(?:\\{0,3}["'])?( ?[:=] {0,8})(?![=/]/|=)""")
_QUOTED = re.compile(
    r"""(?:\w{1,16}\()?b?(?:"((?:[^"\\\n]|\\.)*+)|'((?:[^'\\\n]|\\.)*+)"""
    r"""|(\\{1,3}")(.*?)(?:(?<!\\)\3|$))""",
    re.MULTILINE,
)
_HEADER = re.compile(r"""[^\r\n"'\\]*""")
_IN_CONNECTION = re.compile(r"""\{[^}\n]{1,200}\}|[^;\n"']{1,200}(?=;)""")
_BARE = re.compile(r"""(?:(?i:bearer|basic|token) )?(?:(?!&[\w.-]{1,64}[=;])[^\s;"'<>\\])*+""")
_CODE = re.compile(r"[A-Za-z_]++(?:\.[A-Za-z_]++)*+[(\[].*|[A-Za-z_]+\.[A-Za-z_.]+|[(\[{].*(?<!\})")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----")
_KEY_BODY = re.compile(r"(?:\s|\\n)*+((?:[\w+/=:,\s]|\\[rn]|-(?!-))*+)")
_IN_URL = re.compile(r"://[^/\s:@]*+:([^/\s]{1,256})@|://(\w{20,}+)@")
_ELEMENT = re.compile(
    r"<(?:[\w.-]{1,32}:)?([\w.-]{3,64}+)(?:\s[^<>]{0,256}+)?>(?:<!\[CDATA\[([^]]*+)]]>|([^<]*+))</"
)
_NAMED_TAG = re.compile(
    r"""(?i)\s(?:name|key)=["']([\w.:-]{3,64})["'][^<>]{0,128}?"""
    r"""(?:\s(?:value|content)=["']([^"'<>]*+)|>([^<]*+)</)"""
)
_IN_MULTIPART = re.compile(
    r'form-data; name="([^"]{3,64})"\r\n(?:[^\r]{1,256}\r\n){0,4}\r\n([^\r]*+)'
)
_IN_QUERY = re.compile(rf"(?i)[?&]({'|'.join(QUERY_KEYS)})=([\w%.~+/=-]++)")
# It has a digit and a letter, or is too long to be a word.
_QUERY_KEY = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{8,}|\S{20,}")
_BEARER = re.compile(r"[Bb]earer +(?=[\w.~+/=-]{20}|[A-Za-z]*+[\d_.~+/-]\w)([\w.~+/=-]{8,}+)")


def secrets_named(name: str, value: str) -> Found:
    """The secret part of a value that goes by this name. What gives it its shape stays."""
    value = value.strip()
    if name.startswith(IN_QUERY):
        if name != IN_QUERY and _QUERY_KEY.fullmatch(value) and not is_stand_in(value):
            yield name.removeprefix(IN_QUERY), value
    elif "cookie" in name.lower() and "=" in value.rstrip("="):
        for crumb, content in _CRUMB.findall(value):
            if suspicion(crumb) != "ordinary" and not is_stand_in(content):
                yield crumb, content
    elif holds_secret(name, value) or (suspicion(name) == "likely" and _SCHEME.match(value)):
        value = value.removeprefix(_take(_SCHEME, value, 0))
        if not is_stand_in(value):
            yield name, value


def secrets_within(text: str) -> Found:
    if ":" in text or "=" in text:
        yield from _assigned(text)
    if "<" in text:
        yield from _in_markup(text)
    for name, value in _IN_MULTIPART.findall(text) if "form-data" in text else ():
        yield from secrets_named(name, value)
    for name, value in _IN_QUERY.findall(text) if "?" in text else ():
        yield from secrets_named(IN_QUERY + name, unquote(value))
    found = []
    if "://" in text:
        found += [("password", password or token) for password, token in _IN_URL.findall(text)]
    if "earer " in text:
        found += [("token", token.rstrip(".")) for token in _BEARER.findall(text)]
    for header in _PRIVATE_KEY.finditer(text) if "PRIVATE KEY" in text else ():
        body = _take(_KEY_BODY, text, header.end(), 1)
        found.append(("private_key", body.strip().removesuffix("\\n")))
    yield from (pair for pair in found if not is_stand_in(pair[1]))


def is_stand_in(value: str) -> bool:
    return "[redacted" in value or PLACEHOLDER in value or bool(_STAND_IN.fullmatch(value))


def _in_markup(text: str) -> Found:
    """Find the secrets in XML elements, and in tags that give a name and a value."""
    pairs = [(name, data or html.unescape(plain)) for name, data, plain in _ELEMENT.findall(text)]
    pairs += [(name, html.unescape(a or b)) for name, a, b in _NAMED_TAG.findall(text)]
    for name, value in pairs:
        if len(value.strip()) >= 4:
            yield from secrets_named(name, value)


def _assigned(text: str) -> Found:
    """As in a connection string, a URL's query, a header, JSON, XML or a repr."""
    at = 0
    while found := _ASSIGNMENT.search(text, at):
        name, at = found[1], found.end()
        if suspicion(name) in ("none", "ordinary"):
            continue
        if quoted := _QUOTED.match(text, at):
            written = quoted[1] or quoted[2] or quoted[4] or ""
            value = _unescaped(_unescaped(written) if quoted[3] else written)
        else:
            written = value = _unquoted(text, found)
        # A short word in running text is too often something else.
        secrets = list(secrets_named(name, value)) if len(value) >= 4 else []
        yield from secrets
        # What was read is not read again, or a text of nothing but names would take quadratic time.
        if secrets or len(written) > _LONG:
            at += len(written)


def _unquoted(text: str, assignment: re.Match[str]) -> str:
    (name, sign), at = assignment.groups(), assignment.end()
    before = text[max(assignment.start() - 1, 0) : assignment.start()]
    if name.lower().endswith("cookie"):
        header = _take(_HEADER, text, at)
        return header if "=" in header or len(header) > _LONG else ""
    if sign == "=" and before == ";" and (value := _take(_IN_CONNECTION, text, at)):
        return value
    bare = _take(_BARE, text, at)
    value = bare if bare.startswith("{") else bare.rstrip(".,:)]}")
    is_line = before in "\n" and text[at + len(value) : at + len(value) + 1] in "\r\n"
    is_prose = sign != "=" and value.replace("_", "").isalpha() and not is_line
    # A traceback quotes lines such as `connect(password=db_password)`.
    is_code = _CODE.fullmatch(value) or (value.isidentifier() and value.endswith(name))
    is_certain = before in ("?", "&", ";") and sign == "="
    return "" if (is_prose or is_code) and not is_certain and len(bare) <= _LONG else value


def _take(pattern: re.Pattern[str], text: str, at: int, group: int = 0) -> str:
    return found[group] if (found := pattern.match(text, at)) else ""


def _unescaped(written: str) -> str:
    if "\\" in written:
        with suppress(ValueError):
            return str(json.loads(f'"{written}"'))
    return written
