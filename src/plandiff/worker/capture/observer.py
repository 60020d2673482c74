"""The tracer's consumer in a captured program: it follows each plan from start to end."""

import atexit
import contextlib
import itertools
import os
import sys
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from .. import wire
from ..sdk.adapter import sdk
from ..tracing import http, patching, tracer
from ..tracing.tracer import Call
from . import constructors, log, plugins, requests
from .data import split_plain

_progress: ContextVar["_Progress | None"] = ContextVar("progress", default=None)
_numbers = itertools.count(1)


def start(descriptor: int) -> None:
    log.open_log(descriptor)
    atexit.register(_report_missing_module)
    patching.guard, tracer.consumer = log.harmless, _Observer()
    tracer.trace_libraries()
    requests.trace_replies()
    http.trace_clients()
    # An environment without the SDK is the program's to complain of.
    with contextlib.suppress(ImportError):
        sdk().trace_calls()
        sdk().trace_plans()
        sdk().trace_planning(lambda text: None if _progress.get() else log.note(text))
        sdk().trace_loaders(plugins.note_loaded)
        sdk().trace_marks(constructors.watch_class)


class _Observer(tracer.Consumer):
    async def run_plan(
        self, plan: Any, kernel: Any, arguments: Any, run: Callable[[], Awaitable[Any]]
    ) -> Any:
        # A step is a Plan too, and a plan that a step's body runs is part of that step.
        if _progress.get() or not (progress := _begin(plan, kernel, arguments)):
            return await run()
        tokens = _progress.set(progress), log.invocation.set(progress.seen)
        try:
            result = await run()
        except Exception:
            progress.end("failed", None)
            raise
        finally:
            _progress.reset(tokens[0])
            log.invocation.reset(tokens[1])
        progress.end("completed", result)
        return result

    @log.harmless()
    def start(self, call: Call) -> None:
        if progress := _progress.get():
            progress.enter(call)
            log.show_values(dict(call.arguments))

    @log.harmless()
    def succeed(self, call: Call, value: Any, result: Any) -> None:
        if _progress.get():
            log.show_values(value)

    def fail(self, call: Call, error: BaseException) -> None:
        if (progress := _progress.get()) and call in progress.steps:
            progress.failed.add(progress.steps[call])

    @log.harmless()
    def see_request(self, request: Any) -> None:
        requests.note_request(request)

    def see_http(self, request: wire.Outgoing) -> tracer.Passage:
        if not (progress := _progress.get()) or requests.is_asking_a_model():
            return tracer.UNTRACED
        progress.seen.visits.append(visit := wire.SeenVisit(request))
        return tracer.Passage(keep=lambda answer: setattr(visit, "answer", answer))

    def see_dotenv(self, values: dict[str, str | None]) -> dict[str, str | None]:
        # The SDK reads its keys from `.env` without putting them into the environment.
        with log.harmless():
            log.show_variables(values)
        return values


@log.harmless()
def _begin(plan: Any, kernel: Any, arguments: Any) -> "_Progress | None":
    if plan.function is not None:
        log.note(f"{plan.name} ran outside a captured plan; call it from a flow")
    elif plan.next_step_index:
        log.note("a Plan that had already run was invoked again, which is not captured")
    else:
        return _Progress(plan, kernel, arguments)
    return None


class _Progress:
    def __init__(self, plan: Any, kernel: Any, arguments: Any) -> None:
        # The step that each call is, or is part of.
        self.steps: dict[Call, int] = {}
        self.failed: set[int] = set()
        self._plan = plan
        self._steps_run = 0
        self._registered = set(map(id, sdk().functions(kernel)))
        self._used: dict[str, dict[str, Any]] = {}
        todos: list[str] = []
        # A forked child goes on counting from the same number.
        identity, steps = f"{os.getpid()}-{next(_numbers)}", sdk().read_plan(plan, todos)
        self.seen = wire.Invocation(identity, steps, _arguments(plan, arguments, todos), todos)
        for function in sdk().functions_of_plan(plan):
            self._use(function)
        self._send()

    def enter(self, call: Call) -> None:
        if call.parent in self.steps:
            self.steps[call] = self.steps[call.parent]
            # Any other function is made by the body that calls it, and will be again.
            if id(call.function) in self._registered:
                self._use(call.function)
            return
        self.steps[call] = self._steps_run = self._steps_run + 1
        for parameter in (
            () if call.function.is_prompt or call.is_operation else call.function.parameters
        ):
            # Only in a step built by hand. The old SDK may require even what has a default.
            matters = parameter.is_required or parameter.default_value is None
            if matters and parameter.name in call.declared and parameter.name not in call.arguments:
                self.seen.todos.append(
                    f"nothing gave {call.name} its {parameter.name}, where a "
                    "parsed plan passes its default; build the plan in a flow for the old side"
                )

    @log.harmless()
    def end(self, status: str, result: Any) -> None:
        self.seen.outcome = {
            "status": status,
            **({"result": str(result)} if status == "completed" else {}),
            "steps": self._steps_run,
            "cursor": self._plan.next_step_index,
            "failed_steps": sorted(self.failed),
        }
        self._send()

    def _send(self) -> None:
        log.show_variables(os.environ)
        log.channel.send(self.seen)

    def _use(self, function: Any) -> None:
        name = function.plugin_name or function.name
        used = self._used.setdefault(name, {})
        if function.name not in used:
            used[function.name] = function
            self.seen.plugins[name] = plugins.describe(name, list(used.values()))


def _arguments(plan: Any, arguments: Any, todos: list[str]) -> dict[str, Any]:
    # As in Plan.invoke, the state stands in for empty arguments.
    arguments = arguments or plan.state
    plain, rest = split_plain(arguments)
    for name, kind in rest.items():
        todos.append(f"the argument {name} ({kind}) is not plain data; make it in a flow")
    for name, value in plan.state.items():
        if name not in arguments or arguments[name] is not value:
            todos.append(f"the plan's state held {name}; set it in a flow for the old side")
    if getattr(arguments, "execution_settings", None):
        todos.append("the arguments had execution settings; set them in a flow")
    return plain


def _report_missing_module() -> None:
    error = getattr(sys, "last_value", None)
    if isinstance(error, ModuleNotFoundError) and error.name:
        log.channel.send(wire.Observed("missing_modules", error.name))
    elif sys.argv[:1] == ["-m"]:
        # Python replaces this with the module's file once it has found one.
        name = sys.orig_argv[1].removeprefix("-m") or sys.orig_argv[2]
        log.channel.send(wire.Observed("missing_modules", name))
