"""Change a prompt's template so that the modern SDK sends the text that the old SDK sent."""

import re
from xml.etree.ElementTree import ParseError

from defusedxml.ElementTree import fromstring

from plandiff.environments.history import ReleaseBehavior

_BLOCK = re.compile(r"(\{\{.*?\}\})", re.DOTALL)
_STRING_OR_VARIABLE = re.compile(r"""("[^"]*"|'[^']*')|\$\w+""")


def port_template(template: str, api: ReleaseBehavior) -> str:
    """Return a template with its variables in lower case, and any XML elements escaped.

    `template` may be the inside of a string literal, or a piece of an f-string. Only releases
    that had contexts need either change, so a later release's template is returned as it is.
    """
    if not api.has_context:
        return template
    # The {{blocks}} get the odd indexes, and the text between them gets the even ones.
    parts = _BLOCK.split(template)
    parts[1::2] = [_lower_variables(block) for block in parts[1::2]]
    # The modern SDK reads a prompt as XML if it can, and drops the elements that it does not know.
    if _has_xml_elements("".join(parts[::2])):
        parts[::2] = [text.replace("&", "&amp;").replace("<", "&lt;") for text in parts[::2]]
    return "".join(parts)


def _lower_variables(block: str) -> str:
    """Return a template's block with each $variable outside quotes in lower case."""
    return _STRING_OR_VARIABLE.sub(lambda match: match[1] or match[0].lower(), block)


def _has_xml_elements(text: str) -> bool:
    """Check whether a text is well-formed XML content with at least one element."""
    try:
        return len(fromstring(f"<root>{text}</root>")) > 0
    except (ParseError, ValueError):
        return False
