"""A prompt's template, such that the modern SDK sends what the old one did."""

import re
from xml.etree.ElementTree import ParseError

from defusedxml.ElementTree import fromstring

from plandiff.environments.history import Api

_BLOCK = re.compile(r"(\{\{.*?\}\})", re.DOTALL)
_VARIABLE = re.compile(r"""("[^"]*"|'[^']*')|\$\w+""")


def ported(template: str, api: Api, quote: str = '"') -> str:
    """It may be the inside of a string literal, where only `quote` is safe, or a piece of one."""
    parts = _BLOCK.split(template)
    if api.has_context:
        parts[1::2] = [_VARIABLE.sub(lambda m: m[1] or m[0].lower(), part) for part in parts[1::2]]
    # A template with messages or a history in it has its roles already.
    is_systems = api.prompts_as_system and quote and not re.search("<message|history", template)
    # The modern SDK reads a prompt as XML if it can, and drops the elements that it does not know.
    if is_systems or (api.has_context and _has_elements("".join(parts[::2]))):
        parts[::2] = [part.replace("&", "&amp;").replace("<", "&lt;") for part in parts[::2]]
    text = "".join(parts)
    return f"<message role={quote}system{quote}>{text.strip()}</message>" if is_systems else text


def _has_elements(text: str) -> bool:
    try:
        return len(fromstring(f"<root>{text}</root>")) > 0
    except (ParseError, ValueError):
        return False
