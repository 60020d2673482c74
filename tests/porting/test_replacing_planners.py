"""What takes a planner's place in an app: a short flow, or one module of function calling."""

import os
import subprocess

import pytest
from labels import commit

from plandiff.environments.interpreters import Recipe, prepare

PLUGIN = """
    def find(self, query: str) -> str:
        return query.upper()
    def say(self, input: str, what: str) -> str:
        return f"{what} {input}"
    def own(self, kernel: Kernel, input: str) -> str:
        return f"{type(kernel).__name__} {input}"
"""
ASKING = """
    from semantic_kernel.functions import KernelArguments
    from semantic_kernel.planners import SequentialPlanner

    class Desk:
        def __init__(self, kernel):
            self.planner = SequentialPlanner(kernel, "large")

        async def create_plan(self, goal):
            return await self.planner.create_plan(goal)

    async def main(kernel, topic):
        plan = await Desk(kernel).create_plan(GOAL)
        print(await plan.invoke(kernel, KernelArguments(topic=topic)))
"""


@pytest.fixture(autouse=True)
def project(app):
    app.write("requirements.txt", "semantic-kernel==0.9.6b1")
    app.plugin(PLUGIN, header="from semantic_kernel import Kernel")


def capture(app, name, goal, steps):
    app.write(
        f"{name}.yaml", f"goal: {goal}\nplan: <plan>{steps}</plan>\nplugins: {{P: plugin.py:P}}"
    )


def test_a_flow_keeps_only_the_quirks_that_can_arise(app):
    app.write(
        "main.py",
        ASKING.replace("planner.create_plan(goal)", 'planner.create_plan("Look it up")')
        .replace("GOAL", "")
        .replace("self, goal", "self"),
    )
    find = '<function.P-find query="$topic" setContextVariable="FOUND"/>'
    capture(app, "a", "Look it up", find + '<function.P-say what="Got $FOUND."/>')
    commit(app.path)
    assert app.port()["by_hand"] == []
    assert "await look_it_up(kernel, topic=topic)" in app.read("main.py")
    assert app.read("look_it_up_flow.py").partition("\n\n\n")[2] == (
        "async def look_it_up(kernel: Kernel, topic: str) -> str:\n"
        "    # swallowed-error: if this fails, go on with empty text\n"
        '    found = ""\n'
        "    with suppress(KernelInvokeException):\n"
        '        found = str(await kernel.invoke(kernel.get_function("P", "find"), query=topic))\n'
        '    say = ""\n'
        "    with suppress(KernelInvokeException):\n"
        "        say = str(\n"
        "            await kernel.invoke(\n"
        '                kernel.get_function("P", "say"), input=found, what=f"Got {found}."\n'
        "            )\n"
        "        )\n"
        "    return say\n"
    )


def test_plans_that_differ_only_in_text_from_the_goal_are_offered_as_one_flow(app):
    app.write(
        "main.py",
        """
        from semantic_kernel.planners import SequentialPlanner

        async def main(kernel, city):
            plan = await SequentialPlanner(kernel, "chat").create_plan(f"Find hotels in {city}")
            print([step.name for step in plan.steps], await plan.invoke(kernel))
        """,
    )
    for city in "Oslo", "Rome":
        capture(app, city, f"Find hotels in {city}", f'<function.P-find query="inns of {city}"/>')
    commit(app.path)
    unasked = app.port(write=False)
    assert "differ only in text from the goal, so `--planner flow`" in str(unasked["planners"])
    assert [mark["advice"][:21] for mark in unasked["by_hand"]] == ["the model now chooses"]

    assert app.port(planner="flow")["by_hand"] == []
    assert "await find_hotels(kernel, city=str(city))" in app.read("main.py")
    assert 'query=f"inns of {city}"' in app.read("find_hotels_flow.py")
    assert 'STEPS = [("P", "find")]' in app.read("find_hotels_flow.py")


def test_the_flag_is_never_ignored_in_silence(app):
    app.write("main.py", "import semantic_kernel\n")
    assert "--planner had no effect" in str(app.port(write=False, planner="flow")["notes"])
    app.write(
        "main.py",
        """
        from semantic_kernel.planners import FunctionCallingStepwisePlanner

        async def main(kernel):
            await FunctionCallingStepwisePlanner("chat").invoke(kernel, "Why?")
        """,
    )
    assert "leave out --planner" in str(app.port(write=False, planner="flow")["by_hand"])


def test_one_module_serves_the_app_in_the_projects_own_style(app):
    app.write("pyproject.toml", "[tool.ruff]\nline-length = 60\nformat.quote-style = 'single'\n")
    app.write(
        "main.py", "import shop.desk\n" + ASKING.replace("\n    ", "\n").replace("GOAL", "topic")
    )
    app.write("shop/desk.py", ASKING.replace("GOAL", "topic"))
    commit(app.path)
    data = app.port()
    assert [file["file"] for file in data["files"] if file["new"]] == [
        "function_calling.py",
        "plandiff.toml",
    ]
    assert "from function_calling import run as call_functions" in app.read("shop/desk.py")
    assert "            service_id='large',\n" in app.read("main.py")
    assert "'plugins'" in app.read("function_calling.py")
    assert app.port()["files"] == []


def test_function_calling_works_with_a_model_that_goes_its_own_way(app, model):
    app.write("desk.py", ASKING.replace("GOAL", "topic"))
    app.write(
        "main.py",
        """
        import asyncio
        from semantic_kernel import Kernel
        from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
        import desk, plugin

        kernel = Kernel()
        kernel.add_service(OpenAIChatCompletion(ai_model_id="small", service_id="small"))
        kernel.add_service(OpenAIChatCompletion(ai_model_id="large", service_id="large"))
        kernel.add_plugin(plugin.P(), "P")
        for topic in "talk", "call":
            asyncio.run(desk.main(kernel, topic))
        """,
    )
    commit(app.path)
    assert app.port()["by_hand"] == []

    def answer(prompt):
        is_first = model.asked[-1][0].messages[-1]["role"] == "user"
        return ("P-own", {"input": "a"}) if is_first and "Goal: call" in prompt else "No need"

    model.answer = answer
    (python,) = prepare([Recipe("modern")], print)
    printed = subprocess.check_output([python, "main.py"], env=os.environ | model.env, text=True)
    assert printed == "No need\nKernel a\n"
    settings = model.asked[0][0].settings
    (own,) = (tool["function"] for tool in settings["tools"] if tool["function"]["name"] == "P-own")
    assert (settings["model"], [*own["parameters"]["properties"]]) == ("large", ["input"])
