"""Bodies that take a context, against their typed ports."""

import textwrap

import pytest
from eras import app, early_app, pool, release  # noqa: F401


def compared(app, old, modern, attributes="", more=""):
    """`old` is the body of a function that takes a context, and `modern` its port."""
    head = "from early_sdk import *\nclass P:\n    @function()\n"
    head += "    def f(self, context: Context) -> str:\n"
    app.write("old.py", head + textwrap.indent(old, " " * 8))
    app.plugin(modern, header="from semantic_kernel.functions import KernelArguments")
    return app.result(f"""
        plugins: {{P: {{old: "old.py:P", modern: "plugin.py:P"}}}}
        plan: <plan><function.P.f {attributes}/></plan>
        arguments: {{input: tea, unread: x}}
        {more}
    """)


@pytest.mark.parametrize(
    ("old", "modern", "attributes", "received"),
    [
        ("return context['n']", "def f(self, n: int): return str(n)", 'n="5"', {"n": "5"}),
        (
            "return context['userName']",
            "def f(self, userName: str): return userName",
            'userName="a"',
            {"username": "a"},
        ),
        ("return context.variables.get('n', 'd')", "def f(self, n: str = 'd'): return n", "", {}),
        (
            "return context.variables.input",
            "def f(self, input: str, unread: str): return input",
            "",
            {"input": "tea"},
        ),
        (
            "return context['n']",
            "def f(self, arguments: KernelArguments): return arguments['n']",
            'n="5"',
            {"n": "5"},
        ),
        ("context['n'] = 'own'\nreturn context['n']", "def f(self): return 'own'", 'n="5"', {}),
    ],
)
def test_what_a_body_reads_lines_up_with_its_ports_parameters(
    early_app, old, modern, attributes, received
):
    result = compared(early_app, old, modern, attributes)
    assert (result.verdict, result.old.steps[0].received) == ("same", received)


@pytest.mark.parametrize(
    ("old", "modern", "attributes", "more", "cause"),
    [
        (
            "context['on']\nreturn 'ok'",
            "def f(self, on: bool): return 'ok'",
            'on="false"',
            "",
            "argument-coercion",
        ),
        ("context['n']\nreturn 'ok'", "def f(self): return 'ok'", 'n="5"', "", "function-changed"),
        (
            "dict(context.variables.variables)\nreturn 'ok'",
            "def f(self, input: str): return 'ok'",
            "",
            "",
            "function-changed",
        ),
        (
            "return 'ok'",
            "def f(self, n: str): return 'ok'",
            'n="$unread"',
            "flow: flow.py:run\n        stubs: {P-f: {returns: ok}}",
            "flow-differs",
        ),
    ],
)
def test_another_argument_is_seen_though_the_result_is_alike(
    early_app, old, modern, attributes, more, cause
):
    early_app.write(
        "flow.py",
        "def run(kernel, _): return kernel.invoke(kernel.get_function('P', 'f'), n='other')",
    )
    result = compared(early_app, old, modern, attributes, more)
    assert result.verdict == "diverged"
    assert result.differences[0].field == "received"
    assert cause in result.causes()


@pytest.mark.parametrize(("message", "is_same"), [("no stock", True), ("other", False)])
def test_a_failure_left_in_the_context_is_an_error_of_any_type(early_app, message, is_same):
    result = compared(
        early_app,
        "context.fail('no stock')\nreturn ''",
        f"def f(self): raise LookupError({message!r})",
        more="expect: {status: failed}",
    )
    assert result.passed == is_same


def test_what_a_body_writes_is_traced_and_blamed(early_app):
    early_app.write(
        "old.py",
        """
        from early_sdk import *
        class P:
            @function()
            def count(self, context: Context) -> str:
                context["Total"] = "7"
                return "counted"
            @function()
            def show(self, context: Context) -> str:
                return context.variables.get("total", "none")
    """,
    )
    early_app.plugin("""
        def count(self): return "counted"
        def show(self, total: str = "none"): return total
    """)
    early_app.write(
        "driver.py",
        """
        def run(kernel, arguments):
            run = getattr(kernel, "run_async", None) or kernel.run
            return run(kernel.func("P", "count"), input_vars=arguments)
    """,
    )
    read, unread = early_app.results("""
        plugins: {P: {old: "old.py:P", modern: "plugin.py:P"}}
        runs:
          - planner: basic
            plan: '{"input": "", "subtasks": [{"function": "P.count"}, {"function": "P.show"}]}'
          - {flow: {old: "driver.py:run"}, plan: <plan><function.P.count/></plan>}
    """)
    assert read.old.steps[0].wrote == {"total": "7"}
    assert read.causes() == ["context-write"]
    assert (unread.verdict, [unseen.kind for unseen in unread.unseen]) == ("same", ["context"])
