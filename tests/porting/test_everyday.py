"""Everyday code is ported with no mark, and then prints and asks what it did, without plandiff."""

import os
import subprocess
import textwrap

import pytest
from labels import commit

from plandiff.environments.interpreters import Recipe, prepare, recipe_for
from plandiff.porting.port import PortOptions, project_for

HEAD = "import asyncio\nimport os\n\nKEY = os.environ['OPENAI_API_KEY']\n"
STOCK = """
    class Stock:
        @kernel_function(description="How many")
        def count(self, item: str) -> str:
            return "12"
"""
PROGRAMS = {
    "0.9.6b1": f"""
        from semantic_kernel import Kernel
        from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
        from semantic_kernel.connectors.ai.open_ai.utils import get_tool_call_object
        from semantic_kernel.contents import ChatHistory
        from semantic_kernel.functions import KernelArguments, kernel_function
        from semantic_kernel.planners import Plan
        {textwrap.indent(STOCK, "    ")}
        async def main():
            kernel = Kernel()
            service = OpenAIChatCompletion("gpt", KEY, service_id="chat")
            kernel.add_service(service)
            stock = kernel.add_plugin(Stock(), "Stock")
            settings = service.instantiate_prompt_execution_settings(service_id="chat")
            settings.tools = get_tool_call_object(kernel, {{}})
            settings.auto_invoke_kernel_functions = True
            template = "{{{{$past}}}}{{{{$ask}}}}"
            chat = kernel.add_function("Bot", function_name="chat", prompt=template)
            more = kernel.add_function("Bot", function_name="more", prompt="{{{{$input}}}}!")
            history = ChatHistory(system_message="Be <brief> & kind")
            words = "count them".split()
            answer = await kernel.invoke(chat, KernelArguments(settings, past=history, ask=words))
            history.add_user_message(str(await kernel.invoke(more, input=answer)))
            plain = service.get_prompt_execution_settings_class()()
            print((await service.complete_chat(history, plain))[0])
            plan = Plan(description="Go on")
            plan.add_steps([more, stock["count"], more])
            print(await plan.invoke(kernel))
    """,
    "0.5.1.dev0": """
        import semantic_kernel as sk
        from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
        from semantic_kernel.plugin_definition import kernel_function

        class Sums:
            @kernel_function(description="Halve")
            def halve(self, text: str) -> str:
                return str(int(text) / 2)

        async def main():
            kernel = sk.Kernel()
            kernel.add_chat_service("chat", OpenAIChatCompletion("gpt", KEY))
            config = sk.PromptTemplateConfig.from_execution_settings(max_tokens=20)
            template = sk.ChatPromptTemplate("Q: {{$ask}}", kernel.prompt_template_engine, config)
            template.add_system_message("Be kind & <true>")
            both = sk.SemanticFunctionConfig(config, template)
            chat = kernel.register_semantic_function("Bot", "chat", both)
            halve = kernel.import_plugin(Sums(), "Sums")["halve"]
            variables = sk.ContextVariables()
            for text in ("8", "a < b"):
                variables["ask"] = text
                print(await kernel.run(chat, input_vars=variables))
                half = await kernel.run(halve, input_str=text)
                print(half.error_occurred, half.result, half.last_error_description)
            async for piece in kernel.create_semantic_function("{{$input}}?").invoke_stream("Tea"):
                print(piece[0].text or "", end="")
            try:
                kernel.import_semantic_plugin_from_directory(".", "Absent")
            except ValueError:
                print("absent")
    """,
    "0.4.2.dev0": """
        import semantic_kernel as sk
        from semantic_kernel.connectors.ai import ChatRequestSettings
        from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion

        async def main():
            kernel = sk.Kernel()
            large = OpenAIChatCompletion("large", KEY)
            kernel.add_chat_service("small", OpenAIChatCompletion("small", KEY))
            kernel.add_chat_service("large", large)
            kernel.set_default_text_completion_service("large")
            tip = kernel.create_semantic_function("A tip for {{$input}}")

            def ask(topic):
                return tip(topic).result

            pieces = kernel.run_stream_async(tip, input_str=ask("tea"))
            print("".join([piece or "" async for piece in pieces]))
            messages = [{"role": "system", "content": "Hm"}, {"role": "user", "content": "Hi"}]
            print((await large.complete_chat_async(messages, ChatRequestSettings(0.5))).upper())
    """,
    "1.17.0": f"""
        from semantic_kernel import Kernel
        from semantic_kernel.agents import AgentGroupChat, ChatCompletionAgent
        from semantic_kernel.agents.strategies import KernelFunctionTerminationStrategy
        from semantic_kernel.connectors.ai.function_choice_behavior import FunctionChoiceBehavior
        from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
        from semantic_kernel.contents import ChatHistory
        from semantic_kernel.functions import KernelFunctionFromPrompt, kernel_function
        {textwrap.indent(STOCK, "    ")}
        async def main():
            kernel = Kernel()
            for name in "small", "large":
                kernel.add_service(OpenAIChatCompletion(name, service_id=name))
            kernel.add_plugin(Stock(), "Stock")
            settings = kernel.get_prompt_execution_settings_from_service_id("large")
            settings.function_choice_behavior = FunctionChoiceBehavior.Auto()
            clerk = ChatCompletionAgent("large", kernel, "Clerk", execution_settings=settings)
            poet = ChatCompletionAgent("large", kernel, "Poet", instructions="Rhyme.")
            history = ChatHistory()
            history.add_user_message("count them")
            async for reply in clerk.invoke(history):
                print("> " + reply.content)
            async for piece in poet.invoke_stream(history):
                print(piece.content, end="")
            done = KernelFunctionFromPrompt("done", prompt="Done? {{{{$_history_}}}}")
            ending = KernelFunctionTerminationStrategy(
                function=done, kernel=kernel, result_parser=lambda _: True
            )
            chat = AgentGroupChat([poet], termination_strategy=ending)
            await chat.add_chat_message(history.messages[0])
            print(len(history), [message.name async for message in chat.invoke()])
    """,
}


def behavior(app, model, python):
    """What main.py prints, and what it asks the model."""
    model.asked = []
    options = {"cwd": app.path, "env": os.environ | model.env, "text": True}
    printed = subprocess.check_output([python, "-B", "main.py"], **options)
    return printed, [
        (
            [(message["role"], message.get("content") or "") for message in request.messages],
            [request.settings.get(name) for name in ("model", "max_tokens", "temperature")],
            [tool["function"]["name"] for tool in request.settings.get("tools", ())],
        )
        for request, _ in model.asked
    ]


@pytest.mark.parametrize(
    "release",
    [
        *(pytest.param(each, marks=pytest.mark.long) for each in ("0.9.6b1", "0.5.1.dev0")),
        *(pytest.param(each, marks=pytest.mark.sweep) for each in ("0.4.2.dev0", "1.17.0")),
    ],
)
def test_a_port_with_no_mark_behaves_as_before(app, model, release):
    def answer(prompt):
        request, _ = model.asked[-1]
        wants_tool = request.settings.get("tools") and request.messages[-1]["role"] == "user"
        return ("Stock-count", {"item": "fern"}) if wants_tool else f"Heard {len(prompt)}"

    model.answer = answer
    app.write("requirements.txt", f"semantic-kernel=={release}\n")
    app.write("main.py", HEAD + textwrap.dedent(PROGRAMS[release]) + "asyncio.run(main())\n")
    commit(app.path)
    old_recipe = recipe_for(project_for(PortOptions([])), "old", python=None, sdk=release)
    old, modern = prepare([old_recipe, Recipe("modern")], print)
    before = behavior(app, model, old)
    assert [mark["advice"] for mark in app.port()["by_hand"]] == []
    assert behavior(app, model, modern) == before
