"""An app of each era goes through capture, port and run, and then runs without plandiff."""

import json
import os
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from labels import commit, edit

from plandiff.cases.loading import load_suite
from plandiff.environments.interpreters import Recipe, prepare
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.gate.selection import select

SPEC = Path(__file__).parents[2] / "cases/pets/pets.openapi.yaml"
KEY = "made-up-model-key"


class Journey:
    def __init__(self, folder, model):
        self.folder, self.model, self.path, self.write = folder, model, folder.path, folder.write
        self.env = model.env | {"OPENAI_API_BASE": model.env["OPENAI_BASE_URL"]}

    def port(self, release, stdin=""):
        """The summary of a port that passes the gate, and that does the same on the bare SDK."""
        self.stdin = stdin
        self.write("requirements.txt", f"semantic-kernel=={release}\n")
        self.write(".env", f"OPENAI_API_KEY={KEY}\nOPENAI_ORG_ID=shop\n")
        self.write(".gitignore", ".env\n__pycache__")
        commit(self.path)
        old = self.folder.plandiff("capture", "--program", "main.py", env=self.env, stdin=stdin)
        assert old.returncode == 0, old.stderr
        prompts = self.prompts()
        ported = self.folder.plandiff("port", "--write", "--no-run")
        assert ported.returncode == 0, ported.stdout + ported.stderr
        assert self.folder.plandiff("port").stdout == "Nothing to change, nothing left by hand\n"
        assert [(r.problems, r.differences) for r in self.results()] == [([], [])]
        assert (self.bare(), self.prompts()) == (old.stdout, prompts)
        return ported.stdout

    def results(self):
        with closing(Gate(self.folder.pool, Options(strict=True))) as gate:
            return list(gate.check(select(load_suite([self.path / "cases"]))))

    def bare(self):
        (python,) = prepare([Recipe("modern")], print)
        options = {"cwd": self.path, "env": os.environ | self.env, "input": self.stdin}
        return subprocess.check_output([python, "main.py"], text=True, **options)

    def prompts(self):
        """Those of the app's own since this was last asked. Each starts with `Say`."""
        asked, self.model.asked = self.model.asked, []
        return [
            (
                [(message["role"], message["content"].strip()) for message in request.messages],
                [request.settings.get(name) for name in ("max_tokens", "temperature", "stop")],
                headers["Authorization"],
            )
            for request, headers in asked
            if request.kind != "embeddings" and request.messages[0]["content"].startswith("Say")
        ]

    def fails_with(self, file, right, wrong):
        text = (self.path / file).read_text()
        edit(self.path / file, right, wrong)
        (result,) = self.results()
        (self.path / file).write_text(text)
        return bool(result.differences) and not result.passed


@pytest.fixture
def app(folder, model):
    return Journey(folder, model)


@pytest.mark.sweep
def test_skills_with_every_change_that_the_modern_sdk_takes_in_silence(app, model, service):
    app.write(
        "main.py",
        """
        import asyncio
        import semantic_kernel as sk
        from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion, OpenAITextEmbedding
        from semantic_kernel.connectors.openapi import register_openapi_skill
        from semantic_kernel.planning import SequentialPlanner
        from shop import Shop

        kernel = sk.Kernel()
        key, org = sk.openai_settings_from_dot_env()
        kernel.add_chat_service("chat", OpenAIChatCompletion("gpt", key, org))
        kernel.add_text_embedding_generation_service("ada", OpenAITextEmbedding("ada", key, org))
        kernel.register_memory_store(memory_store=sk.memory.VolatileMemoryStore())
        shop = kernel.import_skill(Shop(), "Shop")
        kernel.import_semantic_skill_from_directory("skills", "Writer")
        register_openapi_skill(kernel, "Pets", "pets.yaml")
        short = kernel.create_semantic_function("Say <b>{{$Input}}</b> {{$Mark}}")

        async def main():
            plan = await SequentialPlanner(kernel).create_plan_async("Sell a pet")
            print((await plan.invoke_async("cat")).result)
            chained = await kernel.run_async(shop["mark"], short, input_str="tea")
            print(chained)
            print(await kernel.run_async(shop["price"], input_vars=sk.ContextVariables("cup")))
            await kernel.memory.save_information_async("notes", id="1", text="milk")
            print((await kernel.memory.search_async("notes", "milk"))[0].text)

        asyncio.run(main())
        print(short("last")["input"])
        """,
    )
    app.write(
        "shop.py",
        """
        from semantic_kernel import SKContext
        from semantic_kernel.skill_definition import sk_function, sk_function_context_parameter

        class Shop:
            @sk_function(description="Price")
            @sk_function_context_parameter(name="unitCount", description="How many")
            def price(self, item: str, context: SKContext) -> str:
                return f"{item} for {int(context.variables.get('unitCount', '1')) * 3}"

            @sk_function(description="Mark")
            async def mark(self, context: SKContext) -> SKContext:
                context["Mark"] = "!"
                return context
        """,
    )
    tone = {"name": "tone", "description": "The tone", "defaultValue": "warm"}
    settings = {"max_tokens": 40, "stop_sequences": ["END"]}
    config = {"description": "Sell", "completion": settings, "input": {"parameters": [tone]}}
    app.write("skills/Writer/sell/config.json", json.dumps(config))
    app.write("skills/Writer/sell/skprompt.txt", "Say {{$INPUT}} in a {{$tone}} tone\n")
    app.write("pets.yaml", SPEC.read_text().replace("https://pets.example/v1", service.url))
    steps = (
        'Pets.listPets query_params=\'{"kind": "cat"}\' headers="{}"',
        'Shop.price unitCount="2" input="cat"',
        "Writer.sell",
    )
    plan = f"<plan>{''.join(f'<function.{step}/>' for step in steps)}</plan>"
    model.answer = lambda prompt: plan if "XML plan" in prompt else f"Heard {len(prompt.strip())}"

    assert "becomes a flow" in app.port("0.3.15")
    config, flow = "skills/Writer/sell/config.json", "sell_a_pet_flow.py"
    undone = {
        "completion": (config, '"execution_settings"', '"completion"'),
        "stop_sequences": (config, '"stop"', '"stop_sequences"'),
        "the case of variables": ("skills/Writer/sell/skprompt.txt", "$input", "$INPUT"),
        "input_str": ("main.py", 'input="last"', 'input_str="last"'),
        "settings sent unasked": ("main.py", "max_tokens=256, temperature=0.0", ""),
        "grouped arguments": (flow, "await invoke_operation(kernel, ", "await kernel.invoke("),
    }
    assert [row for row, change in undone.items() if not app.fails_with(*change)] == []

    # A flow passes a default itself, where a model that calls the function would not.
    edit(app.path / flow, 'step.setdefault("tone", "warm")', "")
    assert app.results()[0].passed
    assert app.fails_with(config, '"input_variables"', '"input"')

    # No gate compares a key.
    edit(
        app.path / "main.py",
        'ai_model_id="gpt", api_key=key, org_id=org, service_id="chat"',
        '"gpt", key, org',
    )
    app.bare()
    assert {key for *_, key in app.prompts()} == {"Bearer shop"}


@pytest.mark.sweep
def test_contexts_with_a_goal_for_each_line_of_input(app, model):
    app.write(
        "main.py",
        """
        import asyncio, sys
        import semantic_kernel as sk
        from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
        from semantic_kernel.planning import SequentialPlanner
        from semantic_kernel.planning.sequential_planner.sequential_planner_config import (
            SequentialPlannerConfig,
        )
        from semantic_kernel.plugin_definition import (
            kernel_function,
            kernel_function_context_parameter,
        )

        class Shop:
            @kernel_function(description="Price")
            @kernel_function_context_parameter(name="itemName", description="What")
            def price(self, context: sk.KernelContext) -> str:
                return str(len(context["itemName"]) * 3)

            @kernel_function(description="Close the shop")
            def close(self) -> str:
                return "closed"

        async def main():
            kernel = sk.Kernel()
            key, org = sk.openai_settings_from_dot_env()
            kernel.add_chat_service("chat", OpenAIChatCompletion("gpt", key, org))
            kernel.import_plugin(Shop(), "Shop")
            kernel.create_semantic_function("Say {{$input}} euros", "say", "Writer", "Say it")
            tell = kernel.create_semantic_function("Say goodbye", "bye", max_tokens=9)
            config = SequentialPlannerConfig(excluded_functions=["close"])
            planner = SequentialPlanner(kernel, config)
            for line in sys.stdin:
                plan = await planner.create_plan(goal=line.strip())
                print((await plan.invoke()).result)
            print(await tell())

        asyncio.run(main())
        """,
    )

    def answer(prompt):
        item = "teapot" if "teapot" in prompt else "cup"
        if "XML plan" in prompt:
            return f'<plan><function.Shop.price itemName="{item}"/><function.Writer.say/></plan>'
        if "Goal:" not in prompt:
            return prompt.upper()
        assert "Shop-close" not in str(model.asked[-1][0].settings["tools"])
        results = [m["content"] for m in model.asked[-1][0].messages if m["role"] == "tool"]
        calls = ("Shop-price", {"itemname": item}), ("Writer-say", {"input": "".join(results)})
        return [*calls, "Done"][len(results)]

    model.answer = answer
    summary = app.port("0.5.1", stdin='Price a "cup"\nPrice a teapot\n')
    assert "the goal is known only at run time" in summary
    assert app.fails_with("main.py", "* 3", "* 4")
    assert app.fails_with("main.py", '["close"]', '["price"]')


@pytest.mark.parametrize("release", [pytest.param("0.9.4b1", marks=pytest.mark.sweep), "0.9.6b1"])
@pytest.mark.long
def test_typed_plugins_and_a_result_that_is_read_as_value(app, model, release):
    source = """
        import asyncio
        import semantic_kernel as sk
        from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
        from semantic_kernel.functions.kernel_arguments import KernelArguments
        from semantic_kernel.functions.kernel_function_decorator import kernel_function
        from semantic_kernel.planners import SequentialPlanner
        from semantic_kernel.utils.settings import openai_settings_from_dot_env

        class Shop:
            @kernel_function(description="List")
            def items(self, input: str):
                return [input + " & milk", "sugar"]

        async def main():
            kernel = sk.Kernel()
            key, org = openai_settings_from_dot_env()
            kernel.add_service(OpenAIChatCompletion("gpt", key, org, "default"))
            kernel.import_plugin_from_object(Shop(), "Shop")
            kernel.import_plugin_from_prompt_directory("plugins", "Writer")
            plan = await SequentialPlanner(kernel, "default").create_plan("Sell it")
            print((await plan.invoke(kernel, KernelArguments(input=input()))).value)

        asyncio.run(main())
    """
    steps = "<function.Shop-items/><function.Writer-sell/>"
    if release == "0.9.6b1":
        source = source.replace("import_plugin_from_object", "add_plugin")
        loader = 'import_plugin_from_prompt_directory("plugins", "Writer")'
        source = source.replace(loader, 'add_plugin(None, "Writer", "plugins")')
        app.write(
            "plugins/Writer/sell.yaml", "name: sell\ndescription: d\ntemplate: Say {{$input}}"
        )
    else:
        config = {"description": "Sell", "execution_settings": {"default": {"max_tokens": 9}}}
        app.write("plugins/Writer/sell/config.json", json.dumps(config))
        app.write("plugins/Writer/sell/skprompt.txt", "Say {{$input}}\n")
    app.write("main.py", source)
    model.answer = lambda prompt: f"<plan>{steps}</plan>" if "XML plan" in prompt else prompt[::-1]
    assert "becomes a flow" in app.port(release, stdin="tea\n")
    assert app.fails_with("sell_it_flow.py", "str(value[0])", "str(value)")
