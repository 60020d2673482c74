"""Turn one of the SDK's prompt templates into the code of the messages that it sends.

The template is read as the SDK reads it once it is rendered, as XML if it is that and otherwise as
text. A slot, which is an index between two private characters, stands for each value.
"""

import html
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from plandiff.plans.flows import python_text as py
from plandiff.porting.editor import CannotRewrite

_SLOT = re.compile("\ue000(\\d+)\ue001")
_BLOCK = re.compile(
    r"""\{\{\s*(?:\$(\w+)|'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"|([^{}]*?))\s*\}\}"""
)
# Before Python 3.12, a field cannot hold the f-string's own quotes, a backslash or a comment.
_UNFIT_FOR_A_FIELD = re.compile(r"""[\\\n#{}]|'.*"|".*'""")


class Template(NamedTuple):
    """A Template is a prompt's text with a slot for each value, and what fills each slot."""

    text: str
    # Each is a variable's name after `$`, or the code of an expression from an f-string.
    slots: list[str]

    @property
    def variables(self) -> list[str]:
        return [*dict.fromkeys(slot[1:] for slot in self.slots if slot.startswith("$"))]


def slot(index: int) -> str:
    return f"\ue000{index}\ue001"


def parse(text: str, fields: Sequence[str] = ()) -> Template:
    """Put slots in the place of a template's variables, after those for an f-string's `fields`.

    Raise CannotRewrite if the template calls a function.
    """
    slots = [*fields]

    def replace(block: re.Match[str]) -> str:
        variable, single_quoted, double_quoted, call = block.groups()
        if variable:
            slots.append(f"${variable}")
            return slot(len(slots) - 1)
        if call:
            raise CannotRewrite(
                f"the template calls `{call}`; "
                "call that in Python, and put its result in an f-string"
            )
        if call is not None:
            return block[0]
        return re.sub(r"""\\(['"\\])""", r"\1", single_quoted or double_quoted or "")

    return Template(_BLOCK.sub(replace, text), slots)


def messages_code(
    template: Template, histories: Collection[str], code_of: Callable[[str], str], message: str
) -> str:
    """Return the code of the list of messages that a template sends.

    `histories` are the slots that hold a chat, `code_of` gives the code for a slot, and `message`
    names the class of messages. Raise CannotRewrite for markup that is not messages of plain text.
    """

    def mark_history(match: re.Match[str]) -> str:
        is_history = template.slots[int(match[1])] in histories
        return f'<chat_history slot="{match[1]}"/>' if is_history else match[0]

    def one_message(role: str, text: str, *, strips: bool) -> str:
        text = text.strip() if strips else text
        code = text_code(html.unescape(text), template, code_of)
        if strips and (text.startswith("\ue000") or text.endswith("\ue001")):
            is_one_literal = "\n" not in code and code.startswith('f"')
            code = f"{code}.strip()" if is_one_literal else f"({code}).strip()"
        return f"{message}({py.literal(role)}, [{code}])"

    text = _SLOT.sub(mark_history, template.text)
    try:
        root = ElementTree.fromstring(f"<root>{text.strip()}</root>")
    except ElementTree.ParseError:
        if text != template.text:
            raise CannotRewrite(
                "the template is no valid XML, so the model got its chat as one text; "
                "send a list of messages in its place"
            ) from None
        return f"[{one_message('user', text, strips=True)}]"
    items = []
    if opening := (root.text or "").strip():
        items.append(one_message("system" if len(root) else "user", opening, strips=True))
    for element in root:
        if "slot" in element.attrib:
            items.append("*" + code_of(template.slots[int(element.attrib["slot"])]))
        elif element.tag == "message" and [*element.attrib] == ["role"] and not len(element):
            items.append(one_message(element.attrib["role"], element.text or "", strips=False))
        else:
            raise CannotRewrite(
                f"the SDK took `<{element.tag}>` in this template for markup of its own; "
                "write the messages that you mean as a list of `Message`"
            )
        if (element.tail or "").strip():
            items.append(one_message("user", str(element.tail), strips=True))
    return f"[{', '.join(items)}]"


def text_code(text: str, template: Template, code_of: Callable[[str], str]) -> str:
    """Return code for a text with slots, to stand inside brackets: an f-string for each line."""
    fields = {index: code_of(template.slots[int(index)]) for index in _SLOT.findall(text)}
    if any(_UNFIT_FOR_A_FIELD.search(code) for code in fields.values()):
        pieces = _SLOT.split(text)
        pieces[::2] = [py.literal(piece) if piece else "" for piece in pieces[::2]]
        pieces[1::2] = [f"str({fields[index]})" for index in pieces[1::2]]
        return " + ".join(filter(None, pieces))
    literals = []
    for line in re.findall(r"[^\n]*\n+|[^\n]+", text) or [""]:
        pieces = _SLOT.split(line)
        codes = [fields[index].replace('"', "'") for index in pieces[1::2]]
        parts = [*zip(pieces[::2], [*codes, ""], strict=True)]
        literals.append(py.f_string(parts) if codes else py.literal(line))
    return "\n".join(literals)
