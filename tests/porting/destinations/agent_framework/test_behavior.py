"""A port with no mark passes the gate, and prints what the old program did, without plandiff."""

import os
import subprocess

import pytest
from labels import commit

from plandiff.environments.interpreters import prepare
from plandiff.porting.destinations.agent_framework import AgentFramework

EVERYDAY = """
    import asyncio
    from pydantic import BaseModel
    from semantic_kernel import Kernel
    from semantic_kernel.agents import ChatCompletionAgent
    from semantic_kernel.connectors.ai import FunctionChoiceBehavior
    from semantic_kernel.connectors.ai.open_ai import (
        OpenAIChatCompletion,
        OpenAIChatPromptExecutionSettings,
    )
    from semantic_kernel.contents import ChatHistory
    from semantic_kernel.functions import kernel_function

    class Trip(BaseModel):
        city: str

    class Stock:
        @kernel_function(description="Count")
        def count(self, item: str) -> dict:
            return {item: None}

    async def main():
        service = OpenAIChatCompletion("gpt")
        kernel = Kernel()
        kernel.add_service(service)
        kernel.add_plugin(Stock(), "Stock")

        @kernel.filter("auto_function_invocation")
        async def log(context, next):
            print("calling", context.function.name)
            await next(context)

        agent = ChatCompletionAgent(kernel=kernel, name="Clerk", instructions="Be brief.")
        reply = await agent.get_response("Count the ferns")
        async for update in agent.invoke_stream("And again", thread=reply.thread):
            print(update.content, end="")

        history = ChatHistory(system_message="Be kind.")
        history.add_user_message("Count them")
        settings = OpenAIChatPromptExecutionSettings(
            temperature=0, function_choice_behavior=FunctionChoiceBehavior.Auto()
        )
        print(await service.get_chat_message_content(history, settings, kernel=kernel))
        history.add_user_message("As JSON")
        structured = OpenAIChatPromptExecutionSettings(response_format=Trip)
        trip = await service.get_chat_message_content(history, structured)
        print(Trip.model_validate_json(trip.content), len(history))

        writer = Kernel()
        writer.add_service(service)
        writer.add_plugin(parent_directory="prompts", plugin_name="Writer")
        print(await writer.invoke(plugin_name="Writer", function_name="card", to="Ada & Bo"))

    asyncio.run(main())
"""
# The plugin's class is in the script itself, which the flow's module must not import.
FLOW = """
    import asyncio, os
    from semantic_kernel import Kernel
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
    from semantic_kernel.functions import KernelArguments, kernel_function
    from semantic_kernel.planners import SequentialPlanner

    class Text:
        @kernel_function(description="Split")
        def split(self, input: str) -> list:
            return input.split()

        @kernel_function(description="Fail")
        def fail(self, input: str) -> str:
            raise ValueError(input)

    async def main():
        kernel = Kernel()
        key = os.environ["OPENAI_API_KEY"]
        kernel.add_service(OpenAIChatCompletion("gpt", api_key=key, service_id="chat"))
        kernel.add_plugin(Text(), "Text")
        kernel.add_function("Writer", function_name="brief", description="Cut", prompt="Cut {{$a}}")
        plan = await SequentialPlanner(kernel, "chat").create_plan("Sum it up")
        result = await plan.invoke(kernel, KernelArguments(input="one two"))
        print(result.value)

    asyncio.run(main())
"""
PLAN = """<plan>
<function.Text-split setContextVariable="FIRST"/><function.Text-fail/>
<function.Writer-brief a="$FIRST"/>
</plan>"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("release", "code"), [("1.36.0", EVERYDAY), ("0.9.6b1", FLOW)], ids=["everyday", "flow"]
)
def test_a_port_with_no_mark_behaves_as_before(app, model, release, code):
    def answer(prompt):
        request, _ = model.asked[-1]
        if request.settings.get("tools") and request.messages[-1]["role"] == "user":
            return "Stock-count", {"item": "fern"}
        if request.settings.get("response_format"):
            return '{"city": "Oslo"}'
        return PLAN if "XML plan" in prompt else f"Heard {len(prompt.strip())}"

    model.answer = answer
    app.write("requirements.txt", f"semantic-kernel=={release}\n")
    app.write("main.py", code)
    if code is EVERYDAY:
        app.write("prompts/Writer/card/skprompt.txt", "Write {a card} to {{$to}}")
        config = '{"execution_settings": {"default": {"max_tokens": 9}}}'
        app.write("prompts/Writer/card/config.json", config)
    commit(app.path)
    captured = app.plandiff("capture", "--program", "--", "main.py", env=model.env)
    ported = app.plandiff("port", "--write", "--to", "agent-framework")
    assert ported.returncode == 0, ported.stdout
    assert "1 run of the cases passed" in ported.stdout

    [python] = prepare([AgentFramework("agent-framework").recipe], print)
    options = {"cwd": app.path, "env": os.environ | model.env, "text": True}
    printed = subprocess.check_output([python, "-B", "main.py"], **options)
    assert "Heard" in printed
    assert captured.stdout.startswith(printed)
