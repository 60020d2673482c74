"""This module holds the small modules that the port may add to an app."""

import ast
import warnings
from functools import cache

from plandiff.plans.flows import any_goal
from plandiff.porting.destinations.agent_framework.objects import PLANNER_DOCSTRING
from plandiff.porting.editor import Editor
from plandiff.porting.layout import format_module
from plandiff.porting.modules import import_helper
from plandiff.porting.sources import Source

_TOOL_ERRORS = '''\
"""Tell the model why a tool failed."""

from collections.abc import Awaitable, Callable

from agent_framework import Content, FunctionInvocationContext, function_middleware


@function_middleware
async def report_errors(
    context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]
) -> None:
    """Give the model a tool's error, of which it would otherwise learn nothing."""
    try:
        await call_next()
    except Exception as error:
        text = f"An error occurred while invoking the function {context.function.name}: {error}"
        context.result = [Content.from_text(text)]
'''
_TEXT_OF = '''
def result_text(value: object) -> str:
    """Return a function's value as text: nothing for an empty one, and the last of a dict."""
    if not value:
        return ""
    if isinstance(value, list):
        return ",".join(map(str, value))
    if isinstance(value, dict):
        return str(list(value.values())[-1])
    return str(value)
'''
_FUNCTION_CALLING = f'''\
"""{PLANNER_DOCSTRING}"""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from typing import Any

from agent_framework import Agent, FunctionInvocationContext, FunctionTool, MiddlewareFailure
from agent_framework.openai import OpenAIChatCompletionClient

{any_goal.INSTRUCTIONS}

async def run(
    client: OpenAIChatCompletionClient,
    arguments: Mapping[str, Any] | None = None,
    *,
    goal: str,
    tools: Sequence[FunctionTool],
    max_rounds: int = 20,
    stepwise: bool = False,
) -> str:
    """Have the model reach the goal with the tools.

    As with a plan, the last call's result is the answer, and a failed call raises. If
    `stepwise` is set, the model is told of a failure, and words the answer itself.
    """
    given = dict(arguments or {{}})
    texts: list[str] = []

    async def call(context: FunctionInvocationContext, _: Callable[[], Awaitable[None]]) -> None:
        tool = context.function
        known = {{name: given[name] for name in tool.parameters()["properties"] if name in given}}
        try:
            value = await tool.invoke(arguments=known | dict(context.arguments), skip_parsing=True)
        except Exception as error:
            if not stepwise:
                raise MiddlewareFailure(f"{{tool.name}} failed") from error
            failure = f"An error occurred while invoking the function {{tool.name}}"
            context.result = f"{{failure}}: {{error}}"
        else:
            context.result = result_text(value)
            texts.append(context.result)

    client = copy(client)
    client.function_invocation_configuration = {{
        **client.function_invocation_configuration,
        "max_iterations": max_rounds,
        "allow_concurrent_invocation": False,
        "terminate_on_unknown_calls": not stepwise,
    }}
    shown = json.dumps(given, ensure_ascii=False, default=str)
    agent = Agent(client, None if stepwise else INSTRUCTIONS, tools=tools, middleware=[call])
    response = await agent.run(goal if stepwise else f"Goal: {{goal}}\\nArguments: {{shown}}")
    if sum(message.role == "assistant" for message in response.messages) <= max_rounds:
        return texts[-1] if texts and not stepwise else response.messages[-1].text
    if stepwise:
        return ""
    raise RuntimeError(f"the model was not done after {{max_rounds}} rounds")

{_TEXT_OF}'''


def error_middleware(editor: Editor) -> str:
    """Add the middleware that tells the model a tool's error, and return its local name."""
    return import_helper(editor, "tool_errors", _TOOL_ERRORS, "report_errors")


def text_function(editor: Editor) -> str:
    """Add the function that gives a result's text as the SDK did, and return its local name."""
    source = f'"""Show what a function has returned."""\n\n{_TEXT_OF}'
    return import_helper(editor, "function_results", source, "result_text")


def without_kernel(source: Source) -> Source:
    """Return a source, or its counterpart if it is the module that took a planner's place.

    A copy that the user has edited is ported like any other code.
    """
    text = source.texts[0] if source.texts else ""
    if "in place of a planner" not in text or _without_layout(text) != _planner_module():
        return source
    return Source(source.path, format_module(_FUNCTION_CALLING, source.path).encode())


@cache
def _planner_module() -> str:
    return _without_layout(any_goal.write_module())


def _without_layout(code: str) -> str:
    """Return a text that is equal for two modules which only a formatter has made differ."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return "".join(ast.unparse(ast.parse(code)).split())
    except SyntaxError:
        return ""
