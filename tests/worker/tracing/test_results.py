"""A flow's ending is compared by value, on each side's own SDK and pydantic."""

import pytest

HEADER = """
import asyncio, pydantic
from semantic_kernel.contents import ChatHistory, ChatMessageContent, TextContent

class Receipt:
    def __init__(self, total):
        self.total = total

class Declined(Exception):
    def __init__(self, code):
        super().__init__("declined")
        self.code = code

def throw(error):
    raise error

def history(text):
    chat = ChatHistory()
    chat.add_user_message(text)
    return chat

def url(text):
    return pydantic.TypeAdapter(pydantic.HttpUrl).validate_python(text)

def tool_call(name):
    from semantic_kernel.contents import FunctionCallContent
    return ChatMessageContent(role="assistant", items=[FunctionCallContent(id="1", name=name)])
"""


def ends(folder, old, modern, more=""):
    folder.plugin("def seven(self) -> int: return 7")
    for side, ending in (("old", old), ("modern", modern)):
        call = "result = await kernel.invoke(plugin_name='P', function_name='seven')"
        body = f"async def run(kernel, arguments):\n    {call}\n    return {ending}"
        folder.write(f"{side}.py", HEADER + body)
    flows = "flow: {old: 'old.py:run', modern: 'modern.py:run'}"
    failing = "expect: {status: failed}" * old.startswith("throw")
    return folder.result(f"plugins: {{P: 'plugin.py:P'}}\n{flows}\n{failing}\n{more}")


@pytest.mark.parametrize(
    ("ending", "other"),
    [
        ("7", "'7'"),
        ("None", "'None'"),
        ("result", "result.value"),
        ("Receipt(7)", "Receipt(700)"),
        ("url('http://a.example/a')", "url('http://a.example/b')"),
        ("history('a')", "history('b')"),
        ("TextContent(text='a', metadata={'k': 1})", "TextContent(text='a', metadata={'k': 2})"),
        ("throw(ValueError(404))", "throw(ValueError('404'))"),
        ("throw(Declined(402))", "throw(Declined(500))"),
        ("throw(ExceptionGroup('g', [KeyError(1)]))", "throw(ExceptionGroup('g', [OSError(1)]))"),
    ],
)
def test_an_ending_equals_itself_and_not_its_near_miss(folder, ending, other):
    assert ends(folder, ending, ending).verdict == "same"
    assert ends(folder, ending, other).verdict == "diverged"


@pytest.mark.parametrize(
    ("old", "modern"),
    [
        ("result", "'7'"),
        ("f'{Receipt(7)}'", "str(Receipt(7))"),
        (
            "throw(ExceptionGroup('g', [KeyError(1), OSError(2)]))",
            "throw(ExceptionGroup('g', [OSError(2), KeyError(1)]))",
        ),
    ],
)
def test_endings_that_are_the_same(folder, old, modern):
    assert ends(folder, old, modern).verdict == "same"


def test_a_message_is_more_than_its_text(folder):
    modern = folder.plandiff("envs", "python", "modern").stdout.strip()
    folder.write("plandiff.toml", f"[old]\ninterpreter = '{modern}'")
    assert ends(folder, "tool_call('Bank-pay')", "tool_call('Bank-pay')").verdict == "same"
    assert ends(folder, "tool_call('Bank-pay')", "tool_call('Bank-undo')").verdict == "diverged"


@pytest.mark.parametrize("arguments", ["{name: a}", "{name: a, input: b}"])
def test_a_body_that_spreads_its_arguments_is_no_alarm(folder, arguments):
    folder.plugin("def f(self, arguments, tone: str = 'warm'): return '{name}'.format(**arguments)")
    case = (
        f"plan: <plan><function.P-f/></plan>\nplugins: {{P: 'plugin.py:P'}}\narguments: {arguments}"
    )
    result = folder.result(case)
    assert (result.verdict, result.old.steps[0].received["arguments"]["name"]) == ("same", "a")
