"""Hand-written flows, old drivers, faults and retries, on the real SDKs."""

import textwrap

import pytest

PLUGIN = """
def a(self, input: str) -> str: return "a"
def b(self, input: str) -> str: return "b"
def c(self, input: str) -> str: return "c"
def boom(self, input: str) -> str: raise ValueError("retired")
def version(self, input: str) -> str: return str(hasattr(Kernel, "add_filter"))
def save(self, input: str) -> str: return "saved"
def reads(self, arguments) -> str: return arguments["colour"] and "read"
def rejects(self, arguments) -> str: raise ValueError(arguments["colour"] and "no")
async def outer(self, kernel, input: str) -> str:
    return str(await kernel.invoke(plugin_name="P", function_name="a", input=input))
async def chunks(self, input: str):
    yield "x"
    yield "y"
"""
HEADER = """
import asyncio
from semantic_kernel import Kernel
from semantic_kernel.functions import KernelArguments

async def run(kernel, arguments):
    async def call(name, input="x", **more):
        return str(await kernel.invoke(plugin_name="P", function_name=name, input=input, **more))

    async def stream(name):
        function = kernel.plugins["P"][name]
        return [chunk async for chunk in kernel.invoke_stream(function, input="x")]

"""
PARSE = """
from semantic_kernel.planners.sequential_planner import sequential_planner_parser as parser
plan = parser.SequentialPlanParser.to_plan_from_xml("<plan><function.P-a/></plan>", "", kernel)
"""
RETRY = """
for _ in {}:
    try:
        return await call("{}")
    except Exception:
        pass
return "gave up"
"""


@pytest.fixture
def check(folder):
    """Run a modern flow, given by its body, against a plan of these steps or an old flow."""
    folder.plugin(PLUGIN, header="from semantic_kernel import Kernel")

    def run(modern, *, plan="", old=None, more=""):
        sides = {side: body for side, body in {"old": old, "modern": modern}.items() if body}
        for side, body in sides.items():
            folder.write(f"{side}.py", HEADER + textwrap.indent(textwrap.dedent(body), "    "))
        lines = ["plugins: {P: 'plugin.py:P'}", "arguments: {input: x}", more]
        lines.append("flow: {" + ", ".join(f"{side}: '{side}.py:run'" for side in sides) + "}")
        if plan:
            lines.append(
                f"plan: <plan>{''.join(f'<function.P-{s}/>' for s in plan.split())}</plan>"
            )
        return folder.result("\n".join(lines))

    return run


def found(result):
    return [(d.old_step, d.modern_step, d.field, d.cause) for d in result.differences]


def test_a_faithful_flow_is_the_same(check):
    assert check("return await call('b', await call('a'))", plan="a b").verdict == "same"


def test_the_right_result_does_not_hide_another_value_at_step_2(check):
    result = check("await call('a'); return await call('b', 'other')", plan="a b")
    assert (result.verdict, result.old.result, result.modern.result) == ("diverged", "b", "b")
    assert found(result) == [(2, 2, "received", "flow-differs")]


@pytest.mark.parametrize(
    ("calls", "steps"),
    [
        ("ax cb", [(2, None)]),
        ("ba cb", [(1, None)]),
        ("ax cz ba cb", [(None, 2)]),
        ("ba ax cb", [(None, 1), (2, None)]),
        ("ax ax ax ba cb", [(None, 2), (None, 3)]),
    ],
)
def test_only_the_omitted_added_or_moved_step_differs(check, calls, steps):
    flow = "".join(f"last = await call{tuple(call)}\n" for call in calls.split()) + "return last"
    assert found(check(flow, plan="a b c")) == [(*at, "call", "flow-differs") for at in steps]


def test_a_result_that_no_earlier_difference_explains_has_its_own_cause(check):
    result = check("await call('a', 'other'); return 'mine'", plan="a")
    assert [d.cause for d in result.differences] == ["flow-differs", "flow-differs"]


def test_a_file_does_not_follow_from_the_result(check):
    result = check("await call('a'); open('out', 'w').close(); return 'mine'", plan="a")
    assert [d.cause for d in result.differences] == ["flow-differs", "side-effect"]


def test_a_function_that_differs_twice_is_named_twice(check):
    flow = "await call('version'); return await call('version')"
    causes = [d.cause for d in check(flow, old=flow).differences]
    assert causes == ["function-changed", "function-changed", "knock-on"]


def test_a_kernel_of_the_flows_own_is_traced_and_gets_nested_faults(check):
    flow = "from plugin import P\nkernel = Kernel()\nkernel.add_plugin(P(), 'P')\n"
    flow += "return await call('outer')"
    more = "faults: [{function: P-a, raise: TimeoutError}]\nexpect: {status: failed}"
    result = check(flow, old=flow, more=more)
    assert result.verdict == "same"
    assert [(c.function, c.error.type) for c in result.modern.walk()] == [
        ("P-outer", "TimeoutError"),
        ("P-a", "TimeoutError"),
    ]


def test_random_prompt_names_are_no_difference_and_settings_hide_nothing(check):
    ask = "await kernel.invoke_prompt(prompt='Hi', arguments=KernelArguments())\n"
    old = "from semantic_kernel.utils.naming import generate_random_ascii_name as name\n"
    old += "await kernel.invoke_prompt(name(), name(), 'Hi', KernelArguments())\nreturn 'old'"
    result = check(ask + "return 'new'", old=old, more="model: {}")
    assert [step.function for step in result.modern.steps] == ["prompt"]
    assert (result.old.error, result.modern.error) == (None, None)
    assert [d.cause for d in result.differences] == ["flow-differs", "model-settings"]


@pytest.mark.parametrize("old", ["call", "stream"])
@pytest.mark.parametrize("modern", ["call", "stream"])
def test_a_stream_is_the_same_call_as_without_streaming(check, old, modern):
    result = check(f"await {modern}('chunks')", old=f"await {old}('chunks')")
    assert (result.verdict, result.modern.steps[0].value) == ("same", ["x", "y"])


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_fault_fires_in_a_stream(check, when):
    flow = "await stream('chunks')"
    result = check(
        flow, old=flow, more=f"faults: [{{function: P-chunks, raise: OSError, when: {when}}}]"
    )
    assert [t.steps[0].error.type for t in (result.old, result.modern)] == ["OSError"] * 2
    assert result.modern.status == "failed"


def test_a_filter_that_retries_shows_each_try(check):
    flow = """
    async def retry(context, next):
        try:
            await next(context)
        except OSError:
            await next(context)
    kernel.add_filter("function_invocation", retry)
    return await call("a")
    """
    fault = "faults: [{function: P-a, raise: OSError, times: 1}]"
    result = check(flow, old=RETRY.format("range(2)", "a"), more=fault)
    assert (result.verdict, [s.value for s in result.modern.steps]) == ("same", [None, "a"])


def test_a_filter_that_short_circuits_is_a_missing_step(check):
    flow = """
    from semantic_kernel.functions import FunctionResult
    async def cached(context, next):
        context.result = FunctionResult(function=context.function.metadata, value="a")
    kernel.add_filter("function_invocation", cached)
    return await call("a")
    """
    assert found(check(flow, plan="a")) == [(1, None, "call", "flow-differs")]


@pytest.mark.parametrize(("colour", "paths"), [("red", []), ("blue", [["arguments", "colour"]])])
def test_a_body_that_takes_arguments_is_held_to_what_it_read(check, colour, paths):
    old = "return await call('reads', colour='red')"
    result = check(f"return await call('reads', colour='{colour}', unread=1)", old=old)
    assert [d.path for d in result.differences] == paths


@pytest.mark.parametrize(("times", "ending", "tries"), [(2, "a", 3), (3, "gave up", 3)])
def test_a_fault_fires_as_many_times_as_it_says(check, times, ending, tries):
    flow = RETRY.format("range(3)", "a")
    result = check(
        flow, old=flow, more=f"faults: [{{function: P-a, raise: OSError, times: {times}}}]"
    )
    assert (result.verdict, result.modern.result, len(result.modern.steps)) == (
        "same",
        ending,
        tries,
    )


@pytest.mark.parametrize(("tries", "cause"), [(3, "flow-differs"), (4, "retry-loop")])
def test_a_retry_loop_is_more_than_three_tries(check, tries, cause):
    result = check(RETRY.format("range(1)", "boom"), old=RETRY.format(f"range({tries})", "boom"))
    assert result.causes() == [cause]


def test_an_endless_retry_is_stopped(check):
    result = check(RETRY.format("range(3)", "boom"), old=RETRY.format("iter(int, 1)", "boom"))
    assert (result.old.error.type, len(result.old.steps)) == ("RetryLoop", 20)
    assert (result.verdict, result.causes()) == ("diverged", ["retry-loop"])


def test_two_endless_retries_do_not_pass(check):
    flow = RETRY.format("iter(int, 1)", "boom")
    result = check(flow, old=flow)
    assert result.verdict == "unmet"
    assert result.notes[0].startswith("retry-loop")


def test_failing_on_many_different_arguments_is_no_loop(check):
    flow = """
    for n in range(1, 26):
        await asyncio.gather(call("rejects", colour=n), return_exceptions=True)
    """
    result = check(flow, old=flow)
    assert (result.modern.status, len(result.modern.steps), result.notes) == ("completed", 25, [])


def test_a_finished_plan_that_is_invoked_again_is_named(check):
    old = (
        PARSE + "await plan.invoke(kernel, arguments)\nreturn await plan.invoke(kernel, arguments)"
    )
    result = check("await call('a'); return await call('a')", old=old)
    assert result.causes() == ["consumed-plan"]


def test_an_error_that_the_old_driver_catches_is_not_blamed_on_the_executor(check):
    result = check("return await call('boom')", old=RETRY.format("range(1)", "boom"))
    assert result.causes() == ["flow-differs"]


def test_a_run_overrides_the_keys_of_its_case(folder):
    folder.plugin("def a(self, input: str) -> str: return 'a' + input")
    folder.plugin("def a(self, input: str) -> str: return 'other'", name="other.py")
    folder.write("mine.py", "async def run(kernel, arguments): return 'mine'")
    results = folder.results("""
        goal: g
        plan: <plan><function.P-a/></plan>
        plugins: {P: "plugin.py:P"}
        runs:
          - goal: h
          - plan: <plan><function.P-a/><function.P-a/></plan>
          - plugins: {P: "other.py:P"}
          - flow: mine.py:run
          - name: untouched
    """)
    assert [r.modern.result for r in results] == ["ah", "aag", "other", "mine", "ag"]


@pytest.mark.parametrize(
    ("template", "more", "cause"),
    [
        ("{{P.boom $input}}", "arguments: {input: x}", "swallowed-error"),
        ("{{$input}}", "arguments: {input: [a, b]}", "template-argument"),
        ("{{$input}}", "arguments: {input: x, unused: {a: 1}}", "template-argument"),
        ("{{P.save $input}}", "arguments: {input: A&B}", "template-escaping"),
        ("{{$input}}", "arguments: {input: x}\nmodel: {usage: false}", "reply-without-usage"),
        ("{{$input}}", "arguments: {input: a <b>c</b> d}", "prompt-changed"),
    ],
)
def test_a_prompt_that_differs_has_one_named_cause(folder, template, more, cause):
    folder.plugin(PLUGIN, header="from semantic_kernel import Kernel")
    folder.write("W/ask/skprompt.txt", f"Say {template}")
    folder.write("W/ask/config.json", "{}")
    case = "plan: <plan><function.W-ask/></plan>\nplugins: {P: 'plugin.py:P', W: W}\n"
    result = folder.result(case + more)
    assert result.differences[0].cause == cause
    assert set(result.causes()) - {"model-settings"} == {cause}
