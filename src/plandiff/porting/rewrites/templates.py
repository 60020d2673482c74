"""A prompt's template, such that the modern SDK sends what the old one did."""

import re
from xml.etree.ElementTree import ParseError

from defusedxml.ElementTree import fromstring

from plandiff.environments.history import Api

_BLOCK = re.compile(r"(\{\{.*?\}\})", re.DOTALL)
_VARIABLE = re.compile(r"""("[^"]*"|'[^']*')|\$\w+""")


def ported(template: str, api: Api) -> str:
    """It may be the inside of a string literal, or a piece of one."""
    if not api.has_context:
        return template
    parts = _BLOCK.split(template)
    parts[1::2] = [_VARIABLE.sub(lambda m: m[1] or m[0].lower(), part) for part in parts[1::2]]
    # The modern SDK reads a prompt as XML if it can, and drops the elements that it does not know.
    if _has_elements("".join(parts[::2])):
        parts[::2] = [part.replace("&", "&amp;").replace("<", "&lt;") for part in parts[::2]]
    return "".join(parts)


def _has_elements(text: str) -> bool:
    try:
        return len(fromstring(f"<root>{text}</root>")) > 0
    except (ParseError, ValueError):
        return False
