"""Whole programs on the real SDKs."""

import json
import os
import textwrap

import psutil
import pytest
from labels import LABELS, PLAN, notebook

from plandiff import limits
from plandiff.errors import UsageError
from plandiff.replay.upstream import Upstream
from plandiff.report.wording import format_place

HEAD = "import asyncio, os, subprocess, sys, time\nfrom labels import *\n"
PLANNED = 'print(asyncio.run(planned("a")))\n'
EXPLICIT = 'print(asyncio.run(explicit("a")))\n'
CASE = f"program: {{old: old.py, modern: modern.py}}\nplan: '{PLAN}'\n"


@pytest.fixture
def app(folder):
    def judge(old, modern=None, more=""):
        folder.write("old.py", HEAD + textwrap.dedent(old))
        folder.write("modern.py", HEAD + textwrap.dedent(old if modern is None else modern))
        return folder.result(CASE + more)

    folder.write("labels.py", LABELS)
    folder.judge = judge
    return folder


def test_a_port_passes_and_the_planners_request_is_only_shown(app):
    result = app.judge(PLANNED, EXPLICIT)
    assert (result.verdict, result.old.result) == ("same", "id:A\n")
    (unseen,) = result.unseen
    assert unseen.kind == "choice" and "fixed flow in the planner's place" in unseen.detail
    assert len(result.old.planning) == 1 and len(result.old.steps) == 2


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ('print(end=" ")', "program-output"),
        ('os.write(1, b"\\xff")', "program-output"),
        ('os.system("echo more")', "program-output"),
        ('import atexit; atexit.register(print, "bye")', "program-output"),
        ("import threading; threading.Timer(0.2, print).start()", "program-output"),
        ("sys.exit(4)", "program-output"),
        ("os._exit(4)", "program-output"),
        ("build().run_async", "program-failed"),
        ('open("labels.py", "a").write("#")', "side-effect"),
        ('asyncio.run(explicit("b"))', "flow-differs"),
    ],
)
def test_whatever_else_the_port_does_is_a_difference(app, ending, cause):
    result = app.judge(PLANNED, EXPLICIT + ending)
    assert (result.verdict, result.causes()) == ("diverged", [cause])
    assert not (app.path / "labels.py").read_text().endswith("#")


def test_it_starts_as_python_would_start_it(app):
    source = """
        import asyncio, pickle, sys
        from labels import explicit
        class Own: ...
        pickle.dumps(Own())
        print(__name__, sys.argv[1:], input(), open("data.txt").read(), open(".env").read())
        asyncio.run(explicit("a"))
    """
    app.write("shop/cli.py", source)
    app.write("data.txt", "kept")
    app.write(".env", "SHOP_TOKEN=hush-hush\nSIZE=3")
    result = app.result('program: -m shop.cli\nargs: [--n, 7]\nstdin: "é\\n"')
    assert result.verdict == "same"
    shown = "__main__ ['--n', '7'] é kept SHOP_TOKEN=plandiff-placeholder-shop-token\nSIZE=3\n"
    assert result.modern.result == shown


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("print(1)", "neither made a call"),
        (EXPLICIT + "input()", "both ended as failed (EOFError"),
        (EXPLICIT + "sys.exit(3)", "both ended as failed (SystemExit: the exit code is 3"),
        ("import not_installed", "both ended as failed (ModuleNotFoundError"),
    ],
)
def test_a_pass_is_earned(app, source, problem):
    result = app.judge(source)
    assert result.verdict == "unmet" and problem in result.problems[0]


def test_an_app_that_is_not_ported_is_told_which_import_fails(app):
    result = app.judge(PLANNED)
    assert result.verdict == "diverged"
    assert (
        "not ported yet" in result.lead_difference().why
        and "semantic_kernel.planners" in result.lead_difference().why
    )


def test_plans_are_chosen_by_goal_and_in_turn(app):
    plans = [{"match": "Label", "plan": "<plan><function.Text-upper/></plan>", "times": 1}]
    result = app.judge(PLANNED * 2, EXPLICIT, f"plans: {json.dumps(plans)}")
    assert result.old.result == "A\nid:A\n"
    lacking = app.result("program: old.py\nplans: [{match: refund, plan: <plan/>}]")
    assert "asked for 'Label it', and the case has no plan" in lacking.problems[0]


def test_a_quirk_of_the_executor_is_named_inside_a_program(app):
    plan = '<plan><function.Text-upper/><function.Text-upper input="b"/></plan>'
    port = """
        async def main(kernel):
            for text in "ab":
                result = await kernel.invoke(kernel.plugins["Text"]["upper"], input=text)
        asyncio.run(main(build()))
    """
    first = 'asyncio.run(explicit("z"))\n'
    more = f"plans: [{{plan: '{plan}'}}]"
    result = app.judge(first + 'asyncio.run(planned("a"))', first + textwrap.dedent(port), more)
    assert result.causes() == ["input-ignored"]


CHILDREN = {
    "fresh": 'subprocess.run(["python", "child.py", WORD])',
    "shell": 'os.system(f"{sys.executable} child.py {WORD}")',
    "fork": "os.wait() if os.fork() else asyncio.run(explicit(WORD))",
}


@pytest.mark.parametrize("start", CHILDREN.values(), ids=CHILDREN)
@pytest.mark.long
def test_a_child_pythons_calls_are_compared(app, start):
    app.write("child.py", HEAD + "asyncio.run(explicit(sys.argv[1]))")
    result = app.judge(f'WORD = "a"\n{start}', f'WORD = "b"\n{start}')
    assert (result.lead_difference().old, result.lead_difference().modern) == ("a", "b")


def test_a_child_that_cannot_be_traced_is_unseen(app):
    result = app.judge(EXPLICIT + 'subprocess.run([sys.executable, "-I", "-c", "1"])')
    assert {item.kind for item in result.unseen} == {"process"}


@pytest.mark.long
def test_a_wild_program_costs_one_run_and_leaves_no_process(app):
    mark = f"3141.{os.getpid()}"
    wild = {
        "hangs": "time.sleep(600)",
        "forks": f'os.fork() or (os.setsid(), os.execvp("sleep", ["sleep", "{mark}"]))',
        "reads": "os.close(0); input()",
        "floods": 'print("x" * 10**8, sys.argv[0])',
        "is tame": "",
    }
    runs = []
    for number, (name, ending) in enumerate(wild.items()):
        app.write(f"{number}.py", HEAD + EXPLICIT + ending)
        runs.append({"name": name, "program": f"{number}.py", "timeout": 3 if number < 2 else 60})
    app.write("other.py", HEAD + EXPLICIT + wild["floods"])
    runs.append({"name": "floods otherwise", "program": {"old": "3.py", "modern": "other.py"}})
    app.write("case.yaml", json.dumps({"runs": runs}))
    app.spawn("run", "case.yaml", "--json", "report.json")
    report = app.path / "report.json"
    verdicts = [(run["verdict"], run["old"]["status"]) for run in json.load(report.open())["runs"]]
    assert verdicts == [
        ("unmet", "timeout"),
        ("same", "completed"),
        ("unmet", "failed"),
        ("same", "completed"),
        ("same", "completed"),
        ("diverged", "completed"),
    ]
    assert report.stat().st_size < 10**5
    assert not [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())]


def test_a_project_past_the_limit_is_refused_until_the_rest_is_left_out(app, monkeypatch):
    monkeypatch.setattr(limits, "PROJECT_BYTES", 10_000)
    app.write("models/big.bin", "x" * 10_000)
    with pytest.raises(UsageError, match="leave_out"):
        app.judge(EXPLICIT)
    app.write("plandiff.toml", 'leave_out = ["*.bin"]')
    assert app.judge(EXPLICIT).verdict == "same"
    with pytest.raises(UsageError, match=r"there is no file \S*gone.py"):
        app.result("program: gone.py")


class TestFunctionCalling:
    def test_the_model_makes_the_plans_calls(self, app):
        result = app.judge(PLANNED, 'print(asyncio.run(chosen("Label it: a")))')
        assert result.verdict == "same" and len(result.modern.planning) == 3
        assert [(u.kind, "--samples" in u.detail) for u in result.unseen] == [("choice", True)]

    def test_it_knows_only_what_the_chat_tells_it(self, app):
        old = PLANNED.replace('"a"', '"tea"')
        result = app.judge(old, 'print(asyncio.run(chosen("Label it")))')
        assert result.verdict == "diverged"
        assert any("did not tell the model the `input`" in u.detail for u in result.unseen)

    def test_each_turn_of_one_chat_gets_its_own_plan(self, app):
        old = 'for x in "tea", "milk": print(asyncio.run(planned(x, "Label " + x)))'
        modern = """
            from semantic_kernel.contents import ChatHistory
            history = ChatHistory()
            for x in "tea", "milk": print(asyncio.run(chosen("Label " + x, history)))
        """
        more = "plans: [{match: milk, plan: <plan><function.Text-upper/></plan>}]"
        result = app.judge(old, modern, more)
        assert (result.verdict, result.modern.result) == ("same", "id:TEA\nMILK\n")

    @pytest.mark.parametrize(
        "option",
        ["maximum_auto_invoke_attempts=1", 'filters={"excluded_functions": ["Text-tag"]}'],
    )
    def test_a_port_that_keeps_the_model_from_a_step_fails(self, app, option):
        result = app.judge(PLANNED, f'print(asyncio.run(chosen("Label it: a", {option})))')
        assert result.verdict == "diverged"

    def test_a_request_beside_the_plan_is_compared_though_it_offers_tools(self, app):
        extra = 'asyncio.run(chosen("And something else"))'
        app.judge(PLANNED, EXPLICIT + extra)
        plans = json.dumps([{"match": "Label", "plan": PLAN}])
        result = app.result(f"program: {{old: old.py, modern: modern.py}}\nplans: {plans}")
        assert result.causes() == ["request-count"]

    def test_samples_measure_a_real_models_choice(self, app, model):
        app.judge(PLANNED, 'print(asyncio.run(chosen("Label it: a")))')
        model.answer = lambda prompt: "I would rather not."
        result = app.result(upstream=Upstream(model.env["OPENAI_BASE_URL"]), samples=2)
        assert (result.samples.taken, result.samples.followed_plan) == (2, 0)


class TestNotebooks:
    OLD = ("# A title", "%pip install x", "from labels import *", "print(1)\nawait planned('a')")
    CASE = f"program: {{old: old.ipynb, modern: modern.ipynb}}\nplan: '{PLAN}'"

    def judge(self, app, *cells):
        app.write("old.ipynb", "\ufeff" + notebook(*self.OLD))
        app.write("modern.ipynb", notebook("from labels import *", *cells))
        return app.result(self.CASE)

    def test_silent_cells_may_come_and_go(self, app):
        cells = (
            "!pip install y",
            "build()",
            ("1/0", "skip-execution"),
            "print(1)\nawait explicit('a')",
        )
        result = self.judge(app, *cells)
        assert (result.verdict, result.old.result) == ("same", "1\nid:A\n")
        assert result.notes == [
            "on the old side, cell 2: skipped `%pip install x`",
            "on the modern side, cell 2: skipped `!pip install y`",
        ]

    @pytest.mark.parametrize(
        ("cells", "place"),
        [
            (["print(1)\n[await explicit('a')]"], "cell 4, now cell 2, value"),
            (["print(2)\nawait explicit('a')"], "cell 4, now cell 2, output"),
            (["display(5)", "print(1)\nawait explicit('a')"], "cell 2"),
        ],
    )
    def test_a_difference_names_its_cell(self, app, cells, place):
        (difference,) = self.judge(app, *cells).differences
        assert (format_place(difference), difference.cause) == (place, "program-output")

    def test_a_cell_that_raises_ends_the_run(self, app):
        result = self.judge(app, "print(1)\nawait explicit('a')", "1/0")
        assert result.causes() == ["program-failed"]
        assert "<cell 3>" in result.modern.error.traceback

    def test_a_loop_is_running_as_in_jupyter(self, app):
        result = self.judge(app, "import asyncio\nprint(1)\nasyncio.run(explicit('a'))")
        assert "running event loop" in result.modern.error.message

    def test_magics_commands_and_input_behave_as_in_jupyter(self, app):
        app.write("helper.py", "word = 'tea'")
        app.write("other.ipynb", notebook("more = 'milk'"))
        cells = (
            "from labels import *\n%run helper.py\n%run other.ipynb",
            "%%time\nprint(word, more, type(get_ipython()).__name__)",
            "%timeit -n1 -r1 1",
            "%%capture held\nprint('not shown')\n!echo nor this",
            "!echo {word} '{{b}}'\nprint(held.stdout.split(), input('Name: '))\n7;",
            ("input()", "raises-exception"),
            "await explicit('a')",
            "await explicit('b')",
        )
        app.write("main.ipynb", notebook(*cells))
        result = app.result('program: main.ipynb\nstdin: "Ada\\n"')
        assert (result.verdict, result.differences) == ("same", [])
        assert {item.kind for item in result.unseen} == {"process"}
        lines = result.modern.result.splitlines()
        assert lines[0] == "tea milk ZMQInteractiveShell" and lines[2].startswith("Wall time: ")
        assert lines[4:] == ["tea {b}", "Name: ['not', 'shown', 'nor', 'this'] Ada", "id:A", "id:B"]
        assert result.modern.returned[-3] == {"error": "EOFError"}

    def test_cells_that_change_places_are_a_difference(self, app):
        cells = "from labels import *", "_ = await explicit('a')", "_ = await explicit('b')"
        app.write("old.ipynb", notebook(*cells))
        app.write("modern.ipynb", notebook(cells[0], cells[2], cells[1]))
        assert app.result(self.CASE).verdict == "diverged"

    @pytest.mark.parametrize("text", ["print(1)", "{}", '{"nbformat": 4, "cells": [1]}'])
    def test_what_is_no_notebook_is_refused(self, app, text):
        app.write("main.ipynb", text)
        with pytest.raises(UsageError, match="cannot be read as a notebook"):
            app.result("program: main.ipynb")
