"""This is the adapter for Microsoft Agent Framework.

Middleware will not do for tracing: it is added to each agent, and does not see a tool that the
program calls itself. So the methods around a tool's body and around the tool loop are wrapped.
"""

import contextlib
import inspect
from contextvars import ContextVar
from importlib import import_module
from typing import Any, ClassVar

from ..tracing.patching import Function, around
from .successors import Successor

_TOOL_LOOP = "agent_framework._tools:FunctionInvocationLayer"
# This is the name of a turn that a program takes with a chat client, and not with an agent.
_NO_AGENT = "chat"

# This names the agent that has prepared a run, until that run's turn begins.
_next_agent: ContextVar[str] = ContextVar("next_agent", default=_NO_AGENT)


class Adapter(Successor):
    """This adapter traces `FunctionTool`, and the tool loop that every chat client has."""

    distribution = "agent-framework-core"
    remedies: ClassVar[dict[str, str]] = {
        "tool-name": 'keep the old name with `@tool(name="Plugin-function")`',
        "tool-result": "give the tool `result_parser=str`",
        "tool-error": (
            "catch the error in a function middleware, and put the old text in `context.result`"
        ),
        "tool-limit": (
            'give the client `function_invocation_configuration={"max_iterations": 5}`. Three '
            "errors in a row also end the calls, unless `max_consecutive_errors_per_request` is "
            "raised"
        ),
        "tool-thread": "make the tool an `async def`, which runs on the event loop",
        "other-provider": "pass `azure_endpoint=`, without which an OPENAI_API_KEY wins",
        "setting-not-found": (
            "call `load_dotenv()` before making the client, and pass it `model=`, since it reads "
            "neither `.env` nor the old variable for the model"
        ),
        "stored-conversation": (
            'use `OpenAIChatCompletionClient`, or pass the option `"store": False`'
        ),
        "repeated-text": (
            'use `OpenAIChatCompletionClient`, or skip contents whose `merge_mode` is "replace"'
        ),
    }

    def warm_up(self) -> None:
        import_module("agent_framework._agents")
        # A program that talks to another vendor's model has no client for OpenAI.
        with contextlib.suppress(ImportError):
            import_module("agent_framework_openai")
            import_module("openai.resources")

    def patch(self) -> None:
        around("agent_framework._tools:FunctionTool.__call__", self._call_tool)
        around("agent_framework._agents:RawAgent._prepare_run_context", _note_agent)
        around(f"{_TOOL_LOOP}._get_response_with_function_invocation", self._get_response)
        around(f"{_TOOL_LOOP}._stream_response_with_function_invocation", self._stream_response)

    def _call_tool(self, original: Function, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Run in place of a tool's `__call__`, through which both the model and the app call it."""
        # A tool that only wraps another tool is traced as the inner one.
        if tool.func is None or isinstance(tool.func, type(tool)):
            return original(tool, *args, **kwargs)
        names = [*inspect.signature(tool.func).parameters]
        if tool._instance is not None:
            names.pop(0)
        given = dict(zip(names, args, strict=False)) | kwargs
        # The framework fills in the context, as the SDK did its kernel.
        injected = "self", tool._context_parameter_name
        arguments = {name: value for name, value in given.items() if name not in injected}
        return self.trace_tool(
            tool.name, tool.func, arguments, lambda: original(tool, *args, **kwargs)
        )

    async def _get_response(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return await self.trace_turn(_take_agent(), original(*args, **kwargs))

    def _stream_response(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return self.trace_streamed_turn(_take_agent(), original(*args, **kwargs))


async def _note_agent(original: Function, agent: Any, /, **kwargs: Any) -> Any:
    """Prepare an agent's run, and note the agent's name for the turn that follows."""
    context = await original(agent, **kwargs)
    _next_agent.set(agent.name or "agent")
    return context


def _take_agent() -> str:
    """Return the name for the turn that is beginning, which no later turn is to get."""
    name = _next_agent.get()
    _next_agent.set(_NO_AGENT)
    return name
