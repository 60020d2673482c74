"""A small app's kernel, with a planner's way to a label and the ports of that."""

import json
import subprocess
import textwrap

PLAN = '<plan><function.Text-upper/><function.Text-tag prefix="id:"/></plan>'
LABELS = """
    import os
    from semantic_kernel import Kernel
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
    from semantic_kernel.functions import KernelArguments, kernel_function

    class Text:
        @kernel_function(description="Capitals")
        def upper(self, input: str) -> str:
            return input.upper()

        @kernel_function(description="A prefix")
        def tag(self, input: str, prefix: str) -> str:
            return prefix + input

    def build():
        kernel, key = Kernel(), os.environ["OPENAI_API_KEY"]
        kernel.add_service(OpenAIChatCompletion(service_id="chat", ai_model_id="m", api_key=key))
        kernel.add_plugin(Text(), "Text")
        return kernel

    async def planned(text, goal="Label it"):
        from semantic_kernel.planners import SequentialPlanner

        kernel = build()
        plan = await SequentialPlanner(kernel, "chat").create_plan(goal)
        return str(await plan.invoke(kernel, KernelArguments(input=text)))

    async def explicit(text):
        kernel = build()
        text = await kernel.invoke(kernel.plugins["Text"]["upper"], input=text)
        tag = kernel.plugins["Text"]["tag"]
        return str(await kernel.invoke(tag, input=str(text), prefix="id:"))

    async def chosen(request, history=None, **options):
        from semantic_kernel.connectors.ai import FunctionChoiceBehavior
        from semantic_kernel.contents import ChatHistory

        kernel, history = build(), ChatHistory() if history is None else history
        service = kernel.get_service("chat")
        settings = service.instantiate_prompt_execution_settings(
            function_choice_behavior=FunctionChoiceBehavior.Auto(**options)
        )
        history.add_user_message(request)
        return str(await service.get_chat_message_content(history, settings, kernel=kernel))
"""


def notebook(*cells):
    """A cell is its source, or a pair of that and a tag. One that starts with `#` is Markdown."""
    made = []
    for source, *tags in ([cell] if isinstance(cell, str) else cell for cell in cells):
        code = {"cell_type": "code", "outputs": [], "execution_count": None}
        kind = {"cell_type": "markdown"} if source.startswith("# ") else code
        made.append(kind | {"source": textwrap.dedent(source), "metadata": {"tags": tags}})
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": made})


def git(folder, *arguments):
    who = "-c", "user.name=test", "-c", "user.email=test@example.com"
    return subprocess.check_output(["git", *who, *arguments], cwd=folder, text=True).strip()


def commit(folder):
    for arguments in ["init", "-q"], ["add", "."], ["commit", "-qm", "Save"]:
        git(folder, *arguments)
    return git(folder, "rev-parse", "HEAD")


def edit(file, old, new):
    text = file.read_text("utf-8")
    assert old in text
    file.write_text(text.replace(old, new), "utf-8")
