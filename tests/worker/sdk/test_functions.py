"""How each SDK converts a function's arguments, and turns its value into text."""

import pytest


def run(folder, body, arguments="{input: x}", header=""):
    folder.plugin(body, header=header)
    return folder.result(f"""
        plan: <plan><function.P-f/></plan>
        plugins: {{P: "plugin.py:P"}}
        arguments: {arguments}
    """)


@pytest.mark.parametrize(
    ("value", "old", "modern", "causes"),
    [
        ('["a", "b"]', "a", "a,b", ["list-as-text"]),
        ("0", "", "", []),
        ("False", "", "", []),
        ("None", "", "", []),
        ("[]", "", "", []),
        ('{"a": "first", "b": "last"}', "last", "last", []),
    ],
)
def test_the_text_of_a_value(folder, value, old, modern, causes):
    result = run(folder, f"def f(self): return {value}")
    assert (result.old.result, result.modern.result, result.causes()) == (old, modern, causes)
    assert result.passed == (not causes)


FUTURE = "from __future__ import annotations"
TYPING = "from typing import Annotated, Optional"


@pytest.mark.parametrize(
    ("annotation", "header", "given", "old", "modern"),
    [
        ("int", FUTURE, '"5"', "5", 5),
        ("str", "", "{a: 1}", "{'a': 1}", None),
        ("list[str]", "", "[a, b]", "['a', 'b']", ["a", "b"]),
        ('Annotated[Optional[int], "d"]', TYPING, '"5"', 5, None),
    ],
)
def test_an_argument_is_converted_otherwise(folder, annotation, header, given, old, modern):
    result = run(folder, f"def f(self, x: {annotation}): return 'ok'", f"{{x: {given}}}", header)
    assert result.old.steps[0].received == {"x": old}
    assert result.modern.steps[0].received == (modern and {"x": modern})
    assert result.modern.status == ("completed" if modern else "failed")
    assert (result.verdict, result.causes()) == ("diverged", ["argument-coercion"])


def test_the_text_false_is_true_on_both_sides(folder):
    result = run(folder, "def f(self, x: bool): return 'ok'", '{x: "false"}')
    assert result.old.steps[0].received == result.modern.steps[0].received == {"x": True}
    assert result.verdict == "same"


@pytest.mark.parametrize(("given", "old", "modern"), [("2", "5", "5.0"), ("2.5", "", "5.5")])
def test_the_sdks_own_addition(folder, given, old, modern):
    result = folder.result(f"""
        plan: <plan><function.Math-Add amount="3"/></plan>
        plugins: {{Math: "semantic_kernel.core_plugins:MathPlugin"}}
        arguments: {{input: "{given}"}}
    """)
    assert (result.old.result, result.modern.result) == (old, modern)
    assert bool(result.old.steps[0].error) == (not old)
    assert (result.verdict, result.causes()) == ("diverged", ["argument-coercion"])
