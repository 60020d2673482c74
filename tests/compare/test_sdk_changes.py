"""One flow on both real SDKs: a release is blamed where it answered otherwise, and only there."""

import pytest

HEADER = """
import secrets, threading
from semantic_kernel.contents import ChatHistory
from semantic_kernel.functions import KernelArguments, kernel_function

class Meter:
    @kernel_function
    def total(self, prices: list) -> str:
        return str(len(prices))

async def other(kernel, arguments):
    return await kernel.invoke(plugin_name="P", function_name="f")

async def run(kernel, arguments):
    result = await other(kernel, arguments)
"""


def run(folder, *lines, modern="run"):
    folder.plugin("def f(self): return ['a', 'b']")
    folder.write("app.py", HEADER + "".join(f"    {line}\n" for line in lines))
    flows = f"flow: {{old: 'app.py:run', modern: 'app.py:{modern}'}}"
    return folder.result(f"plugins: {{P: 'plugin.py:P'}}\n{flows}")


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("return 'got ' + str(result)", "FunctionResult.__str__"),
        ("kernel.clone()", "Kernel.clone"),
        ("import semantic_kernel.planners", "import semantic_kernel.planners"),
    ],
)
def test_the_call_and_both_releases_are_named(folder, line, call):
    result = run(folder, line)
    (difference,) = [d for d in result.differences if d.cause != "knock-on"]
    assert difference.cause == "sdk-changed"
    assert all(part in difference.why for part in (call, "0.9.6b1", "1.36.0")), difference.why


def test_what_varies_by_itself_is_unknown(folder):
    assert run(folder, "return secrets.token_hex()").causes() == ["unknown"]


def test_an_old_driver_that_raises_is_the_cause_of_what_it_leaves_out(folder):
    result = run(folder, "raise LookupError('broken')", modern="other")
    assert result.causes() == ["driver-failed"]
    assert "raise LookupError('broken')" in result.old.error.traceback


def test_a_list_in_a_template_is_no_change_of_a_function(folder):
    result = run(
        folder,
        "kernel.add_plugin(Meter(), 'Meter')",
        "ask = kernel.add_function('C', function_name='ask', prompt='{{Meter.total prices=$p}}')",
        "return await kernel.invoke(ask, KernelArguments(p=[2, 3]))",
    )
    assert result.causes() == ["template-argument"]


@pytest.mark.parametrize(("passed", "is_same"), [("str(result)", True), ("result[0]", False)])
def test_a_prompt_may_get_an_objects_text_in_place_of_the_object(folder, passed, is_same):
    add = "ask = kernel.add_function('C', function_name='ask', prompt='{{$p}}')"
    words = "result = ['tea', 'milk']"
    call = "return str(await kernel.invoke(ask, KernelArguments(p={})))"
    lines = add, words, call.format("result")
    ported = "".join(f"    {line}\n" for line in (add, words, call.format(passed)))
    folder.write("app.py", HEADER + "".join(f"    {line}\n" for line in lines))
    folder.write("ported.py", HEADER + ported)
    folder.plugin("def f(self): return 'a'")
    result = folder.result(
        "plugins: {P: 'plugin.py:P'}\nflow: {old: 'app.py:run', modern: 'ported.py:run'}"
    )
    assert ("received" not in [d.field for d in result.differences]) == is_same
