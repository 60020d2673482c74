"""Real programs under capture. Each that imports the SDK takes seconds, so each shows much."""

import itertools
import json
import signal
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from plandiff.cases.loading import load_case
from plandiff.errors import MistakesError
from plandiff.gate.main import Gate
from plandiff.gate.options import Options

PLUGINS = """
    from semantic_kernel.functions import kernel_function

    class Text:
        def __init__(self, mark="", store=None):
            self.mark = mark * 2

        @kernel_function
        def tag(self, input: str, prefix: str = "#"):
            return prefix + input + self.mark

        @kernel_function
        def fail(self):
            raise ValueError("no")

        @kernel_function
        async def relay(self, kernel, input: str):
            pieces = kernel.invoke_stream(kernel.plugins["Writer"]["ask"], input=input)
            return "".join([str(piece[0]) async for piece in pieces])

        @kernel_function
        def die(self):
            import os
            os.kill(os.getpid(), 15)
"""
APP = """
    import asyncio, contextlib, os
    from semantic_kernel import Kernel
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
    from semantic_kernel.core_plugins import MathPlugin
    from semantic_kernel.functions import KernelArguments, kernel_function
    from semantic_kernel.planners import Plan, StepwisePlanner
    from semantic_kernel.planners.sequential_planner.sequential_planner_parser import (
        SequentialPlanParser,
    )
    from semantic_kernel.utils.settings import openai_settings_from_dot_env
    from text import Text

    class Own:
        @kernel_function
        def echo(self, input: str):
            return input

    key, _ = openai_settings_from_dot_env()
    kernel = Kernel()
    kernel.add_service(OpenAIChatCompletion("their-model", key, service_id="default"))
    text = kernel.add_plugin(Text("!"), "Text")
    kernel.add_plugin(Text(store=object()), "Stored")
    kernel.add_plugin(Text(os.environ["SHOP_TOKEN"]), "Keyed")
    kernel.add_plugin(MathPlugin(), "Math")
    kernel.add_plugin(Own(), "Own")
    kernel.add_plugin(plugin_name="Writer", parent_directory=".")
    kernel.add_function("Inline", function_name="ask", prompt="Hello")

    def parse(goal, *steps):
        xml = "".join(f"<function.{step}/>" for step in steps)
        xml = f"<plan>{xml}</plan>"
        return SequentialPlanParser.to_plan_from_xml(xml, goal, kernel, None, True)

    def run(plan, **arguments):
        asyncio.run(plan.invoke(kernel, KernelArguments(**arguments)))

    for word in "a", "b", "a":
        run(parse("plain", "Text-tag", "Text-tag"), input=word)
    edited = parse("edited", 'Text-tag setContextVariable="X"', "Text-fail", "Text-tag")
    edited.steps[2].parameters["prefix"] = "<$X>"
    run(edited, input="a")
    for goal, steps, arguments in ("built", 3, {"prefix": "#"}), ("unsupplied", 4, {}):
        built = Plan(description=goal)
        built.add_steps([text["tag"]] * steps)
        run(built, input="a", **arguments)
    run(parse("installed", 'Math-Add amount="2"', "No-such"), input="1")
    for number in 1, 2:
        run(parse("streamed", "Text-relay"), input="a (b)", unused=number)
    with contextlib.suppress(TypeError):
        run(parse("failed", 'Text-tag prefix="$n"'), input="a", n=1)

    run(parse("stored", "Stored-tag"))
    run(parse("script", "Own-echo"))
    run(parse("inline", "Inline-ask"))
    run(parse("object", "Text-tag"), thing=object())
    run(Plan(description="nested", steps=[parse("inner", 'Text-tag prefix="n"')]))
    secret = os.environ["SHOP_TOKEN"]
    step = f'Keyed-tag prefix="{secret.replace("&", "&#38;")}"'
    run(parse(f"secret {secret}", step, "Writer-ask"), input=f"{key} card-1234")
    StepwisePlanner(kernel)
    run(parse("killed", "Text-die"))
"""
COMPLETE = {
    "plain": ["##a!!!!", "##b!!!!"],
    "edited": ["<#a!!>!!"],
    "built": ["###a!!!!!!"],
    "installed": [""],
    "streamed": ["reply number 1", "reply number 2"],
    "failed": [None],
    "secret-redacted-shop-token": ["reply number 4"],
}
INCOMPLETE = {
    "unsupplied": "nothing gave Text-tag its prefix",
    "stored": "constructor's argument store",
    "script": "importing Own from app.py would run the program",
    "inline": "the prompts of Inline are made in code",
    "object": "the argument thing",
    "nested": "nested plan",
    "killed": "cut short",
}


def results_of(folder, name):
    case = load_case(folder.path / "cases" / f"{name}.yaml")
    with closing(Gate(folder.pool, Options())) as gate:
        return case, list(gate.check([(case, run) for run in case.runs]))


@pytest.mark.long
def test_each_plan_becomes_a_case_that_holds_or_says_what_it_lacks(folder, model):
    folder.write("text.py", PLUGINS)
    folder.write("app.py", APP)
    folder.write(".env", "OPENAI_API_KEY=hush-from-dotenv")
    folder.write("Writer/ask.yaml", "name: ask\ndescription: ask\ntemplate: Say {{$input}}")
    numbers = itertools.count(1)
    model.answer = lambda prompt: f"reply number {next(numbers)}"

    done = folder.spawn(
        *("capture", "-o", "cases", "--redact", r"card-\d+", "--", "app.py"),
        env=model.env | {"SHOP_TOKEN": "hush&hush"},
    )

    assert done.returncode == -signal.SIGTERM, done.stderr
    assert "StepwisePlanner has no plan to capture" in done.stderr
    cases = folder.path / "cases"
    assert {path.stem for path in cases.glob("*.yaml")} == {*COMPLETE, *INCOMPLETE}
    written = "".join(path.name + path.read_text() for path in cases.iterdir())
    assert "hush" not in written and "card-1234" not in written
    for name, texts in COMPLETE.items():
        case, results = results_of(folder, name)
        assert [run.expect.result for run in case.runs] == texts, name
        assert [result.problems for result in results] == [[]] * len(texts), name
    assert list(load_case(cases / "plain.yaml").runs[0].old.plugins) == ["Text"]
    assert load_case(cases / "edited.yaml").runs[0].expect.failed_steps == (2,)
    assert load_case(cases / "streamed.yaml").runs[0].model.name == "their-model"
    for name, advice in INCOMPLETE.items():
        assert advice in done.stderr
        with pytest.raises(MistakesError, match=advice):
            load_case(cases / f"{name}.yaml")


def test_pytest_is_a_program_too(folder):
    # pytest is pure Python, so lending this one saves building an environment that has it.
    lent = folder.path / "lent"
    lent.mkdir()
    for name in "pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py":
        origin = Path(find_spec(name).origin)
        source = origin.parent if origin.stem == "__init__" else origin
        (lent / source.name).symlink_to(source)
    folder.write("text.py", PLUGINS)
    folder.write(
        "test_app.py",
        """
        import asyncio

        def test_tag():
            from semantic_kernel import Kernel
            from semantic_kernel.planners import Plan
            from text import Text

            kernel, plan = Kernel(), Plan(description="late")
            plan.add_steps([kernel.add_plugin(Text(), "Text")["tag"]])
            plan.steps[0].parameters["prefix"] = "+"
            assert str(asyncio.run(plan.invoke(kernel))) == "+late"
        """,
    )
    env = {"PYTHONPATH": str(lent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = folder.plandiff("capture", "-o", "cases", "--", "-m", "pytest", "-q", env=env)
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
    assert [result.verdict for result in results_of(folder, "late")[1]] == ["same"]


def test_the_program_keeps_what_is_its_own(folder):
    folder.write(
        "bin/show.py",
        """
        import json, os, sys
        ours = [name for name in os.environ if "CAPTURE" in name]
        path = os.environ["PYTHONPATH"]
        print(json.dumps([input(), sys.argv, sys.path[:2], __name__, path, ours]))
        sys.exit(7)
        """,
    )
    command = ["bin/show.py", "--output", "--", "--help"]
    own = str(folder.path / "own")
    done = folder.plandiff(
        "capture", "-o", "c", "--", *command, stdin="hi", env={"PYTHONPATH": own}
    )
    path = [str(folder.path / "bin"), own]
    assert json.loads(done.stdout) == ["hi", command, path, "__main__", own, []]
    assert done.returncode == 7 and done.stderr.startswith("no plan was captured")


@pytest.mark.parametrize("command", [["app.py"], ["-m", "absent"]])
def test_a_missing_module_names_the_setting(folder, command):
    folder.write("app.py", "import absent")
    done = folder.plandiff("capture", "-o", "cases", "--", *command)
    assert done.returncode == 1
    assert "has no module absent; add its package to `requirements`" in done.stderr


def test_an_interpreter_in_which_nothing_would_be_seen_is_refused_before_the_program_runs(folder):
    folder.write("app.py", "open('ran', 'w')")
    folder.write("plandiff.toml", f"[old]\ninterpreter = '{sys.executable}'")
    done = folder.plandiff("capture", "-o", ".", "--", "app.py")
    assert (done.returncode, (folder.path / "ran").exists()) == (2, False)
    assert "Semantic Kernel" in done.stderr or "semantic-kernel" in done.stderr
