"""Following each `Plan.invoke` from its arguments to its outcome."""

import functools
import inspect
import itertools
import os
from contextvars import ContextVar
from typing import Any

from . import log, plans, plugins
from .data import split_plain

_INJECTED = ("kernel", "service", "execution_settings", "arguments")

current: ContextVar["Invocation | None"] = ContextVar("invocation", default=None)
_step: ContextVar[int] = ContextVar("step", default=0)
_numbers = itertools.count(1)


class Invocation:
    """Sent when it starts and again when it ends, so that a crash keeps the plan."""

    def __init__(self, plan: Any, kernel: Any, arguments: Any) -> None:
        self.todos: list[str] = []
        self.exchanges: list[dict[str, Any]] = []
        self._plan = plan
        self._steps_run = 0
        self._failed: set[int] = set()
        self._registered = {
            id(function)
            for plugin in kernel.plugins.values()
            for function in plugin.functions.values()
        }
        self._used: dict[str, dict[str, Any]] = {}
        self._plugins: dict[str, Any] = {}
        self._record = {
            # A forked child goes on counting from the same number.
            "id": f"{os.getpid()}-{next(_numbers)}",
            "plan": plans.describe(plan, self.todos),
            "arguments": self._arguments(arguments),
            "plugins": self._plugins,
            "exchanges": self.exchanges,
            "todos": self.todos,
        }
        for step in plans.leaves(plan):
            if step.function is not None:
                self._use(step.function)
        self._send()

    def enter(self, function: Any, arguments: Any) -> int:
        """Note a call, and say which step it belongs to."""
        if step := _step.get():
            # Any other function is made by the body that calls it, and will be again.
            if id(function) in self._registered:
                self._use(function)
            return step
        self._steps_run += 1
        for parameter in function.parameters:
            supplied = parameter.name in (*_INJECTED, *(arguments or ()))
            # Only in a step built by hand. The old SDK may require even what has a default.
            matters = parameter.is_required or parameter.default_value is None
            if matters and not (supplied or function.is_prompt):
                self.todos.append(
                    f"nothing gave {function.fully_qualified_name} its {parameter.name}, where a "
                    "parsed plan passes its default; build the plan in a flow for the old side"
                )
        return self._steps_run

    def fail(self, step: int) -> None:
        self._failed.add(step)

    def end(self, **outcome: str) -> None:
        self._record["outcome"] = {
            **outcome,
            "steps": self._steps_run,
            "cursor": self._plan.next_step_index,
            "failed_steps": sorted(self._failed),
        }
        self._send()

    def _send(self) -> None:
        log.show_variables(os.environ)
        log.send("invocation", self._record)

    def _use(self, function: Any) -> None:
        name = function.plugin_name or function.name
        used = self._used.setdefault(name, {})
        if function.name not in used:
            used[function.name] = function
            self._plugins[name] = plugins.describe(name, list(used.values()))

    def _arguments(self, arguments: Any) -> dict[str, Any]:
        # As in Plan.invoke, the state stands in for empty arguments.
        arguments = arguments or self._plan.state
        plain, rest = split_plain(arguments)
        for name, kind in rest.items():
            self.todos.append(f"the argument {name} ({kind}) is not plain data; make it in a flow")
        for name, value in self._plan.state.items():
            if name not in arguments or arguments[name] is not value:
                self.todos.append(
                    f"the plan's state held {name}; set it in a flow for the old side"
                )
        if getattr(arguments, "execution_settings", None):
            self.todos.append("the arguments had execution settings; set them in a flow")
        return plain


def watch_plans(module: Any) -> None:
    invoke, invoke_next_step = module.Plan.invoke, module.Plan.invoke_next_step

    @functools.wraps(invoke)
    async def watched(plan: Any, kernel: Any, arguments: Any = None) -> Any:
        invocation = None
        # A step is a Plan too, and a plan that a step's body runs is part of that step.
        if current.get() is None:
            with log.harmless():
                invocation = _begin(plan, kernel, arguments)
        if invocation is None:
            return await invoke(plan, kernel, arguments)
        token = current.set(invocation)
        try:
            result = await invoke(plan, kernel, arguments)
        except Exception:
            with log.harmless():
                invocation.end(status="failed")
            raise
        finally:
            current.reset(token)
        with log.harmless():
            invocation.end(status="completed", result=str(result))
        return result

    @functools.wraps(invoke_next_step)
    async def stepped(*args: Any, **kwargs: Any) -> Any:
        if current.get() is None:
            log.note("a plan that is run step by step is not captured; drive it from a flow")
        return await invoke_next_step(*args, **kwargs)

    module.Plan.invoke, module.Plan.invoke_next_step = watched, stepped


def _begin(plan: Any, kernel: Any, arguments: Any) -> Invocation | None:
    if plan.function is not None:
        log.note(f"{plan.name} ran outside a captured plan; call it from a flow")
    elif plan.next_step_index:
        log.note("a Plan that had already run was invoked again, which is not captured")
    else:
        return Invocation(plan, kernel, arguments)
    return None


def watch_functions(module: Any) -> None:
    invoke, invoke_stream = module.KernelFunction.invoke, module.KernelFunction.invoke_stream

    @functools.wraps(invoke)
    async def watched(function: Any, *args: Any, **kwargs: Any) -> Any:
        if (invocation := current.get()) is None:
            return await invoke(function, *args, **kwargs)
        step = 0
        with log.harmless(invocation.todos):
            given = inspect.signature(invoke).bind(function, *args, **kwargs).arguments
            step = invocation.enter(function, given.get("arguments"))
            log.show_values(dict(given.get("arguments") or {}))
        token = _step.set(step)
        try:
            result = await invoke(function, *args, **kwargs)
        except Exception:
            invocation.fail(step)
            raise
        finally:
            _step.reset(token)
        with log.harmless():
            log.show_values(getattr(result, "value", None))
        if _has_failed(result):
            invocation.fail(step)
        return result

    @functools.wraps(invoke_stream)
    async def streamed(function: Any, *args: Any, **kwargs: Any) -> Any:
        step = _step.get()
        if invocation := current.get():
            with log.harmless(invocation.todos):
                step = invocation.enter(function, None)
        async for piece in invoke_stream(function, *args, **kwargs):
            if invocation and _has_failed(piece):
                invocation.fail(step)
            yield piece

    module.KernelFunction.invoke, module.KernelFunction.invoke_stream = watched, streamed


def _has_failed(result: Any) -> bool:
    """The old SDK returns an error instead of raising it."""
    return bool(getattr(result, "metadata", {}).get("exception"))
