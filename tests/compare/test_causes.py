"""Each quirk of the old executor, on the real one, with the value that each side really got."""

import json

import pytest

PLUGIN = """
def upper(self, input: str) -> str:
    return input.upper()
def tag(self, input: str, prefix: str) -> str:
    return prefix + input
def say(self, text: str) -> str:
    return text
def split(self, input: str) -> list[str]:
    return input.split()
def greet(self, name: str | None = None) -> str:
    return f"hello {name}"
def scale(self, rate: float = 1) -> str:
    return repr(rate)
def fallback(self, input: str = "unset") -> str:
    return input
def hint(self, text: str = "$N") -> str:
    return text
def count(self, a: int | None, b: int) -> str:
    return "both"
def size(self, items: list[str]) -> int:
    return len(items)
def fail(self, input: str) -> str:
    raise ValueError("no")
def blank(self) -> str:
    return ""
def peek(self, arguments: KernelArguments) -> str:
    return arguments["input"]
def version(self) -> int:
    return int(importlib.metadata.version("semantic-kernel")[0])
"""
HEADER = "import importlib.metadata\nfrom semantic_kernel.functions import KernelArguments"


def check(folder, steps, arguments, **keys):
    folder.plugin(PLUGIN, header=HEADER)
    plan = "<plan>" + "".join(f"<function.P-{step}/>" for step in steps) + "</plan>"
    case = {"goal": "the goal", "plan": plan, "plugins": {"P": "plugin.py:P"}, **keys}
    return folder.result(json.dumps(case | {"arguments": arguments}))


ABC = {"input": "abc"}
SAVE_V = 'setContextVariable="V"'


@pytest.mark.parametrize(
    ("cause", "steps", "arguments", "old", "modern"),
    [
        ("swallowed-error", ["fail", 'tag prefix="x"'], ABC, "x", None),
        ("swallowed-error", ["upper", "fail"], ABC, "", None),
        ("input-ignored", ["upper", 'upper input="other"'], ABC, "ABC", "OTHER"),
        ("input-ignored", ['upper input="other"'], ABC, "ABC", "OTHER"),
        ("caller-overrides-plan", ['say text="plan"'], {"text": "caller"}, "caller", "plan"),
        (
            "variable-overrides-plan",
            ['upper setContextVariable="text"', 'say text="x"'],
            ABC,
            "ABC",
            "x",
        ),
        ("over-expanded", ['say text="$ID $ID2"'], {"ID": "7"}, "7 72", "7 $ID2"),
        ("over-expanded", ['say text="$LONG $B"'], {"LONG": "$B", "B": "b"}, "b b", "$B b"),
        ("non-text-variable", ["upper", 'say text="$N"'], {"N": 3}, None, "3"),
        ("non-text-variable", ["hint"], {"N": 3}, None, "$N"),
        ("unexpanded-variable", ['say text="$INPUT"'], ABC, "$INPUT", "abc"),
        ("unexpanded-variable", ['upper input="$a"'], {"a": "b"}, "$A", "B"),
        ("unexpanded-variable", ['say text="$input"'], {}, "$input", "the goal"),
        ("input-shadowed", ['say text="$INPUT"'], {"INPUT": "own", **ABC}, "own", "abc"),
        ("stale-variable", [f"upper {SAVE_V}", 'say text="$V"'], {"V": "v", **ABC}, "v", "ABC"),
        ("omitted-as-none", ["greet"], ABC, "hello None", "hello None"),
        ("omitted-as-none", ["say"], ABC, "None", None),
        ("default-applied", ["scale"], ABC, "1.0", "1"),
        ("default-applied", ["fallback"], {}, "unset", "the goal"),
        ("goal-as-input", ["blank", "peek"], ABC, "the goal", ""),
        ("list-as-text", ["split", "upper"], {"input": "a b"}, "A", "A,B"),
        ("list-as-text", ["split"], {"input": "a b"}, "a", "a,b"),
        ("argument-coercion", ["size"], {"items": ["a"]}, "5", "1"),
        ("argument-coercion", ["say"], {"text": {"a": 1}}, "{'a': 1}", None),
        ("function-changed", ["version", "upper"], ABC, "", "1"),
    ],
)
def test_the_first_difference_names_its_cause(folder, cause, steps, arguments, old, modern):
    result = check(folder, steps, arguments)
    assert (result.old.result, result.modern.result) == (old, modern)
    assert result.verdict == "diverged"
    assert result.differences[0].cause == cause
    assert result.causes() == [cause]


@pytest.mark.parametrize(
    ("steps", "old"), [(["upper", "gone", 'tag prefix="x"'], "x"), (["upper", "gone"], "")]
)
def test_an_allowed_unknown_step_blanks_what_follows(folder, steps, old):
    result = check(folder, steps, ABC, allow_missing_functions=True)
    assert result.old.result == old
    assert result.modern.result == old + "ABC"
    assert result.causes() == ["skipped-step"]


def test_a_function_is_not_blamed_when_neither_side_reaches_its_body(folder):
    result = check(folder, ['count b="x"'], ABC)
    assert (result.old.steps[0].error.type, result.modern.error.type) == ("TypeError", "ValueError")
    assert result.causes() == ["omitted-as-none", "swallowed-error"]


def test_two_separate_causes_are_both_named(folder):
    result = check(folder, ['say text="$INPUT"', "scale"], ABC)
    assert result.causes() == ["unexpanded-variable", "default-applied"]


def test_a_hidden_difference_fails_though_the_results_agree(folder):
    result = check(folder, ["split", "upper", 'say text="done"'], {"input": "a b"})
    assert result.old.result == result.modern.result == "done"
    assert result.verdict == "diverged"


def test_a_body_that_takes_arguments_has_only_what_it_read(folder):
    result = check(folder, ["peek"], {"input": "abc", "unread": "x"})
    assert result.verdict == "same"
    assert result.old.steps[0].received == {"arguments": {"input": "abc"}}
