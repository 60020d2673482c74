"""Skills: a function takes text or a context, and each kind of model is a service of its own."""

import inspect
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .. import wire
from ..placeholders import PLACEHOLDER
from ..tracing import values
from ..tracing.patching import Function, around
from ..tracing.tracer import PlanRun
from .contexts import Contexts, looked_up
from .kernels import named
from .services import CONNECTOR

_OUR_SERVICE = "plandiff"


class Era(Contexts):
    # The SDK's words for a plugin and for itself, as they stand in its names.
    plugin, prefix = "skill", "sk"
    suffix = plan_suffix = "_async"
    function_class = "semantic_kernel.orchestration.sk_function:SKFunction"
    planners, separator = "semantic_kernel.planning", "."

    def __init__(self) -> None:
        super().__init__()
        plugin, prefix = self.plugin, self.prefix
        self.mark = (
            f"semantic_kernel.{plugin}_definition.{prefix}_function_decorator:{prefix}_function"
        )
        self._openapi = f"semantic_kernel.connectors.openapi.{prefix}_openapi"
        self._folder_loaders = [
            f"import_{k}_{plugin}_from_directory" for k in ("semantic", "native")
        ]
        self.loaders = {
            f"{self._openapi}:register_openapi_{plugin}": "",
            **{f"semantic_kernel.kernel:Kernel.{name}": "" for name in self._folder_loaders},
        }

    def plugin_of(self, function: Any) -> str:
        return str(getattr(function, f"{self.plugin}_name"))

    def functions(self, kernel: Any) -> list[Any]:
        """A context has them as a kernel does."""
        plugins = getattr(kernel, f"{self.plugin}s").data
        return [function for plugin in plugins.values() for function in plugin.values()]

    def arguments(self, entries: Mapping[str, Any]) -> Any:
        from semantic_kernel import ContextVariables

        variables = ContextVariables()
        for name, value in entries.items():
            # No entry can be None.
            if value is not None:
                variables.set(name, value)
        return variables

    async def call(self, kernel: Any, function: Any, arguments: Any) -> Any:
        invoke = getattr(function, f"invoke{self.plan_suffix}")
        return await invoke(context=kernel.create_new_context(arguments))

    def add_plugin(self, kernel: Any, name: str, found: Any) -> list[Any]:
        return self.functions_in(getattr(kernel, f"import_{self.plugin}")(found, name))

    def add_folder(self, kernel: Any, name: str, folder: Path) -> None:
        has_class = (folder / "native_function.py").is_file()
        with named(folder, name) as parent:
            for loader in self._folder_loaders[: 1 + has_class]:
                getattr(kernel, loader)(parent, name)

    def add_openapi(self, kernel: Any, name: str, file: str) -> None:
        getattr(import_module(self._openapi), f"register_openapi_{self.plugin}")(kernel, name, file)

    def contract(self, function: Any) -> wire.Contract:
        text_name, body = self.text_parameter(function), self.body_of(function)
        declared = {p.name.lower(): (p.description, p.default_value) for p in function.parameters}
        code = None if function.is_semantic else getattr(inspect.unwrap(body), "__code__", None)
        return wire.Contract(
            name=self.name_of(function),
            description=values.text(inspect.cleandoc(function.description or "")),
            is_prompt=function.is_semantic,
            is_operation=self.is_operation(function),
            may_return_list=False,
            deprecated=None,
            file=code.co_filename if code else None,
            line=code.co_firstlineno if code else None,
            parameters=[
                wire.Parameter(name, values.text(about), "str", "str", None, False, default)
                for name, (about, default) in (
                    ({"input": ("", "")} if text_name else {}) | declared
                ).items()
            ],
            text_name=text_name,
            takes_context="Context" in self.field(function, "delegate_type").name,
            insists_on=looked_up(code) if code else [],
        )

    def disarm_connectors(self, is_made_up: Callable[[str], bool]) -> None:
        def find(original: Function, kernel: Any, type: Any, service_id: Any = None) -> Any:
            # A prompt asks for its service when it is made, so ours answers to any id.
            is_ours = kernel.all_chat_services() == [_OUR_SERVICE]
            return original(kernel, type, None if is_ours else service_id)

        around("semantic_kernel.kernel:Kernel.get_ai_service", find)

    def has_model(self, kernel: Any) -> bool:
        return bool(kernel.all_chat_services() or kernel.all_text_completion_services())

    def add_service(self, kernel: Any, model: str, service_id: str = _OUR_SERVICE) -> None:
        kernel.add_chat_service(service_id, self.connect("OpenAIChatCompletion", model))

    def add_missing_services(self, kernel: Any, model: str) -> None:
        """There are none: a prompt could not have been made without its own."""

    def connect(self, kind: str, model: str, **options: Any) -> Any:
        return getattr(import_module(CONNECTOR), kind)(model, PLACEHOLDER)

    def add_prompt(self, kernel: Any, prompt: str) -> Any:
        return kernel.create_semantic_function(prompt, "ask", "Rehearsal")

    def add_memory(self, kernel: Any, name: str, memory: Any) -> None:
        kernel.register_memory(memory)
        core = import_module(f"semantic_kernel.core_{self.plugin}s")
        self.add_plugin(kernel, name, getattr(core, f"TextMemory{self.plugin.title()}")())

    def lookup(self, parser: Any, kernel: Any) -> Any:
        return getattr(parser, f"get_{self.plugin}_function")(kernel.create_new_context())

    async def run_plan(self, plan: Any, kernel: Any, arguments: Any) -> Any:
        """On the plan's own state, as apps run it, but with the kernel's functions and memory."""
        plan.state.variables.update(
            {k: v for k, v in arguments.variables.items() if v or k != "input"}
        )
        return (await self.call(kernel, plan, plan.state)).result

    async def pause_plan(self, plan: Any, kernel: Any, arguments: Any, after: int) -> Any:
        del plan._steps[after:]
        await self.run_plan(plan, kernel, arguments)
        return {"cursor": plan.next_step_index, "variables": plan.state.variables}

    async def resume_plan(self, plan: Any, kernel: Any, saved: Any, answer: Any) -> Any:
        plan._next_step_index = saved["cursor"]
        return await self.run_plan(plan, kernel, self.arguments(saved["variables"]))

    def reply_of(self, text: str) -> Any:
        return SimpleNamespace(result=text)

    def text_of(self, result: Any) -> str:
        return str(getattr(result, "result", result))

    def planner_fields(self, kernel: Any) -> dict[str, Any]:
        from semantic_kernel.utils.null_logger import NullLogger

        return {"_context": kernel.create_new_context(), "_logger": NullLogger()}

    def plan_run(self, plan: Any, *args: Any, **kwargs: Any) -> PlanRun:
        passed = dict(zip(("input", "context"), args, strict=False)) | kwargs
        input, context = passed.get("input"), passed.get("context")
        given = {} if context is None else context.variables.variables
        entries = {"input": input} | {k: v for k, v in given.items() if v or k != "input"}
        entries = {k: v for k, v in entries.items() if v is not None and (v or k != "input")}
        return PlanRun(plan, context, entries, has_context=context is not None)

    def registered(self, kernel: Any, planned: list[Any]) -> list[Any]:
        """A plan is run with no kernel, but each of its functions knows the others."""
        own = [self.siblings_of(function) for function in planned[:1]]
        holders = [SimpleNamespace(**{f"{self.plugin}s": found}) for found in own if found]
        return [f for holder in [*holders, kernel] if holder for f in self.functions(holder)]

    def siblings_of(self, function: Any) -> Any:
        return getattr(function, f"_{self.plugin}_collection")

    def needed_by(self, function: Any) -> list[str]:
        return [p.name.lower() for p in function.parameters if not function.is_semantic]

    def state_of(self, plan: Any) -> dict[str, Any]:
        return {k: v for k, v in plan.state.variables.items() if v or k != "input"}

    def arguments_of(self, run: PlanRun, todos: list[str]) -> Any:
        if run.plan._function is None:
            return self.state_of(run.plan) | run.arguments
        if run.has_context and self.state_of(run.plan):
            todos.append("a context took the place of the plan's parameters; run it from a flow")
        return run.arguments

    def attributes_of(self, step: Any) -> dict[str, Any]:
        defaults = {"input": ""} | {
            p.name.lower(): p.default_value for p in step._function.parameters
        }
        return {k: v for k, v in step.parameters.variables.items() if defaults.get(k) != v}
