"""A pass has to be earned."""

import pytest

from plandiff.environments.interpreters import Recipe, prepare

PLUGIN = """
def upper(self, input: str) -> str:
    return input.upper()
def fail(self, input: str) -> str:
    raise ValueError("no")
"""


def case(steps, more=""):
    shared = "plugins: {P: 'plugin.py:P'}\narguments: {input: a}"
    return f"plan: <plan>{steps}</plan>\n{shared}\n{more}"


UPPER = "<function.P-upper/>"


@pytest.mark.parametrize(
    ("steps", "more", "verdict", "problem"),
    [
        (UPPER, "expect: {result: A, steps: 1, cursor: 1, failed_steps: []}", "same", None),
        ("<function.upper/>", "expect: {result: A}", "same", None),
        (UPPER, "expect: {result: a}", "unmet", 'expected result "a", but the old side gave "A"'),
        (UPPER, "expect: {steps: 2}", "unmet", "expected steps 2"),
        (UPPER, "expect: {cursor: 0}", "unmet", "expected cursor 0"),
        (UPPER, "expect: {failed_steps: [1]}", "unmet", "expected failed_steps [1]"),
        (UPPER, "faults: [{step: 2, raise: OSError}]", "unmet", "at step 2 never fired"),
        (UPPER, "faults: [{function: P-uper, raise: OSError}]", "unmet", "never fired"),
        (UPPER, "faults: [{step: 1, raise: OSError}]", "diverged", None),
        ("<P-upper/>", "", "unmet", "expect: {steps: 0}"),
        ("<P-upper/>", "expect: {steps: 0}", "same", None),
        ("<function.P-gone/>", "", "unmet", "expect: {status: rejected}"),
        (UPPER + "<function.P-gone/>", "expect: {status: rejected, steps: 0}", "same", None),
        ('<function.P-upper a="&"/>', "", "unmet", "expect: {status: rejected}"),
        ("<function.P-fail/>", "expect: {result: x}", "unmet", "expected result"),
    ],
)
def test_verdict(folder, steps, more, verdict, problem):
    folder.plugin(PLUGIN)
    result = folder.result(case(steps, more))
    assert result.verdict == verdict
    assert problem in result.problems[0] if problem else not result.problems


def test_a_fault_means_that_functions_nth_call(folder):
    folder.plugin(PLUGIN)
    result = folder.result(case(UPPER * 3, "faults: [{step: 2, raise: TimeoutError}]"))
    assert [step.error and step.error.type for step in result.old.steps] == [
        None,
        "TimeoutError",
        None,
    ]
    assert [step.error and step.error.type for step in result.modern.steps] == [
        None,
        "TimeoutError",
    ]


@pytest.mark.parametrize(("when", "printed"), [("before", ""), ("after", "ran\n")])
def test_a_fault_comes_before_or_after_the_body(folder, when, printed):
    folder.plugin("def upper(self, input: str) -> None:\n    print('ran')")
    result = folder.result(case(UPPER, f"faults: [{{step: 1, raise: OSError, when: {when}}}]"))
    assert result.old.output == result.modern.output == printed


@pytest.mark.parametrize(
    "source",
    [
        "import no_such_package",
        "class P: pass",
        "def broken(:",
        "raise SystemExit(0)",
        "import os; os._exit(0)",
    ],
)
def test_a_plugin_that_the_old_side_cannot_load_is_an_error(folder, source):
    folder.write("plugin.py", source)
    result = folder.result(case(UPPER, "expect: {status: failed}"))
    assert result.verdict == "error"
    assert "the old side could not load" in result.problems[0]


def test_a_plugin_that_loads_on_the_old_side_only_is_a_finding(folder):
    folder.plugin(PLUGIN, header="import semantic_kernel.planners")
    result = folder.result(case(UPPER))
    assert (result.verdict, result.causes()) == ("diverged", ["plugin-load"])


def test_an_old_interpreter_without_the_planner_is_named(folder):
    (modern,) = prepare([Recipe("modern")], print)
    folder.plugin(PLUGIN)
    folder.write("plandiff.toml", f"[old]\ninterpreter = '{modern}'")
    result = folder.result(case(UPPER))
    assert (result.verdict, result.old.sdk) == ("error", "1.36.0")
    assert "has no sequential planner" in result.problems[0]
