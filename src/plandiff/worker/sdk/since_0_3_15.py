"""This is the adapter from release 0.3.15, in which plugins are called skills.

A function takes text or a context, and each kind of model is a service of its own.
"""

import inspect
import re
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
from .contexts import Contexts, required_keys
from .kernels import parent_directory_for
from .services import CONNECTOR_MODULE

# The id of the chat service that plandiff adds to a kernel that has none.
_OUR_SERVICE = "plandiff"

# A function with one of these return types always gives text, or a context that holds text.
_RETURNS_TEXT = re.compile(r"str|\w*Context")


def _return_type(body: Any) -> str:
    """Return the name in a function's return annotation, whether or not that is quoted."""
    annotation = inspect.signature(body).return_annotation
    return annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")


class Era(Contexts):
    """This adapter suits the earliest supported releases. Later ones with a context extend it."""

    # The SDK's words for a plugin and for itself, as they stand in the names of its API.
    plugin_word = "skill"
    sdk_word = "sk"
    async_suffix = "_async"
    invoke_suffix = "_async"
    function_class = "semantic_kernel.orchestration.sk_function:SKFunction"
    planners_package = "semantic_kernel.planning"
    separator = "."

    def __init__(self) -> None:
        super().__init__()
        decorator = f"{self.sdk_word}_function"
        decorator_module = f"semantic_kernel.{self.plugin_word}_definition.{decorator}_decorator"
        self.function_decorator = f"{decorator_module}:{decorator}"
        self._openapi_module = f"semantic_kernel.connectors.openapi.{self.sdk_word}_openapi"
        # These are the names of the kernel's methods that load prompts and Python from a folder.
        self._prompt_loader = f"import_semantic_{self.plugin_word}_from_directory"
        self._native_loader = f"import_native_{self.plugin_word}_from_directory"
        self.loaders = {
            f"{self._openapi_module}:register_openapi_{self.plugin_word}": "",
            f"semantic_kernel.kernel:Kernel.{self._prompt_loader}": "",
            f"semantic_kernel.kernel:Kernel.{self._native_loader}": "",
        }

    def plugin_of(self, function: Any) -> str:
        return str(getattr(function, f"{self.plugin_word}_name"))

    def functions(self, kernel: Any) -> list[Any]:
        """Return the functions of all the plugins of a kernel, or of a context."""
        plugins = getattr(kernel, f"{self.plugin_word}s").data
        return [function for plugin in plugins.values() for function in plugin.values()]

    def arguments(self, entries: Mapping[str, Any]) -> Any:
        """Return `ContextVariables` with these entries, except for None, which it cannot hold."""
        from semantic_kernel import ContextVariables

        variables = ContextVariables()
        for name, value in entries.items():
            if value is not None:
                variables.set(name, value)
        return variables

    async def call(self, kernel: Any, function: Any, arguments: Any) -> Any:
        """Invoke a function in a new context of the kernel's, and return the resulting context."""
        invoke = getattr(function, f"invoke{self.invoke_suffix}")
        return await invoke(context=kernel.create_new_context(arguments))

    def add_plugin(self, kernel: Any, name: str, plugin: Any) -> list[Any]:
        import_plugin = getattr(kernel, f"import_{self.plugin_word}")
        return self.functions_in(import_plugin(plugin, name))

    def add_folder(self, kernel: Any, name: str, folder: Path) -> None:
        has_native_file = (folder / "native_function.py").is_file()
        with parent_directory_for(folder, name) as parent:
            getattr(kernel, self._prompt_loader)(parent, name)
            if has_native_file:
                getattr(kernel, self._native_loader)(parent, name)

    def add_openapi(self, kernel: Any, name: str, file: str) -> None:
        module = import_module(self._openapi_module)
        getattr(module, f"register_openapi_{self.plugin_word}")(kernel, name, file)

    def contract(self, function: Any) -> wire.Contract:
        """Return a function's description, in which every parameter is optional text."""
        text_name = self.text_parameter(function)
        body = self.body_of(function)
        # Each parameter has its description and its default here.
        declared = {p.name.lower(): (p.description, p.default_value) for p in function.parameters}
        if text_name:
            declared = {"input": ("", "")} | declared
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
                wire.Parameter(
                    name=name,
                    description=values.text(description),
                    type="str",
                    annotation="str",
                    converted_to=None,
                    required=False,
                    default=default,
                )
                for name, (description, default) in declared.items()
            ],
            text_name=text_name,
            takes_context="Context" in self.function_field(function, "delegate_type").name,
            insists_on=required_keys(code) if code else [],
            may_return_none=code is not None and not _RETURNS_TEXT.fullmatch(_return_type(body)),
        )

    def patch_connectors(self, is_made_up: Callable[[str], bool]) -> None:
        """Patch the kernel so that plandiff's chat service, if it is alone, answers to any id.

        A prompt asks for its service as soon as it is made, so ids cannot be added afterwards.
        """

        def get_service(original: Function, kernel: Any, type: Any, service_id: Any = None) -> Any:
            has_only_ours = kernel.all_chat_services() == [_OUR_SERVICE]
            return original(kernel, type, None if has_only_ours else service_id)

        around("semantic_kernel.kernel:Kernel.get_ai_service", get_service)

    def has_model(self, kernel: Any) -> bool:
        return bool(kernel.all_chat_services() or kernel.all_text_completion_services())

    def add_service(self, kernel: Any, model: str, service_id: str = _OUR_SERVICE) -> None:
        kernel.add_chat_service(service_id, self.make_connector("OpenAIChatCompletion", model))

    def add_missing_services(self, kernel: Any, model: str) -> None:
        """Do nothing, because a prompt could not have been made if its service were missing."""

    def make_connector(self, class_name: str, model: str, **options: Any) -> Any:
        return getattr(import_module(CONNECTOR_MODULE), class_name)(model, PLACEHOLDER)

    def add_prompt(self, kernel: Any, prompt: str) -> Any:
        return kernel.create_semantic_function(prompt, "ask", "Rehearsal")

    def add_memory(self, kernel: Any, name: str, memory: Any) -> None:
        kernel.register_memory(memory)
        core_plugins = import_module(f"semantic_kernel.core_{self.plugin_word}s")
        plugin_class = getattr(core_plugins, f"TextMemory{self.plugin_word.title()}")
        self.add_plugin(kernel, name, plugin_class())

    def function_source(self, parser: Any, kernel: Any) -> Any:
        return getattr(parser, f"get_{self.plugin_word}_function")(kernel.create_new_context())

    async def run_plan(self, plan: Any, kernel: Any, arguments: Any) -> Any:
        """Add the arguments to a plan's state, run the plan, and return the text of its result.

        The plan runs on its own state, as apps run it, but with the kernel's functions and memory.
        """
        plan.state.variables.update(_without_empty_input(arguments.variables))
        return (await self.call(kernel, plan, plan.state)).result

    async def pause_plan(self, plan: Any, kernel: Any, arguments: Any, after: int) -> Any:
        del plan._steps[after:]
        await self.run_plan(plan, kernel, arguments)
        return {"cursor": plan.next_step_index, "variables": plan.state.variables}

    async def resume_plan(self, plan: Any, kernel: Any, saved: Any, answer: Any) -> Any:
        plan._next_step_index = saved["cursor"]
        return await self.run_plan(plan, kernel, self.arguments(saved["variables"]))

    def make_basic_reply(self, text: str) -> Any:
        return SimpleNamespace(result=text)

    def text_of(self, result: Any) -> str:
        return str(getattr(result, "result", result))

    def action_planner_fields(self, kernel: Any) -> dict[str, Any]:
        from semantic_kernel.utils.null_logger import NullLogger

        return {"_context": kernel.create_new_context(), "_logger": NullLogger()}

    def make_plan_run(self, plan: Any, *args: Any, **kwargs: Any) -> PlanRun:
        """Return the tracer's record of a call of `Plan.invoke(input, context)`.

        The run's arguments are `input` and the context's variables, and the context's input wins.
        """
        passed = dict(zip(("input", "context"), args, strict=False)) | kwargs
        context = passed.get("context")
        entries = {"input": passed.get("input")}
        if context is not None:
            entries |= _without_empty_input(context.variables.variables)
        entries = {name: value for name, value in entries.items() if value is not None}
        arguments = _without_empty_input(entries)
        return PlanRun(plan, context, arguments, has_context=context is not None)

    def registered_functions(self, kernel: Any, planned: list[Any]) -> list[Any]:
        """Return the functions known to a plan's first function, and to the context if any.

        A plan is run with no kernel here, so `kernel` is a context or None. But each function
        knows the plugins of the kernel that it came from.
        """
        functions = []
        if planned and (plugins := self.plugins_known_to(planned[0])):
            stand_in_kernel = SimpleNamespace(**{f"{self.plugin_word}s": plugins})
            functions += self.functions(stand_in_kernel)
        if kernel:
            functions += self.functions(kernel)
        return functions

    def plugins_known_to(self, function: Any) -> Any:
        """Return the collection of plugins that a function's kernel gave it, or None."""
        return getattr(function, f"_{self.plugin_word}_collection")

    def always_passed_parameters(self, function: Any) -> list[str]:
        if function.is_semantic:
            return []
        return [parameter.name.lower() for parameter in function.parameters]

    def arguments_of(self, run: PlanRun, todos: list[str]) -> Any:
        if run.plan._function is None:
            return _without_empty_input(run.plan.state.variables) | run.arguments
        if run.has_context and _without_empty_input(run.plan.state.variables):
            todos.append("a context took the place of the plan's parameters; run it from a flow")
        return run.arguments

    def attributes_of(self, step: Any) -> dict[str, Any]:
        defaults = {p.name.lower(): p.default_value for p in step._function.parameters}
        defaults.setdefault("input", "")
        return {k: v for k, v in step.parameters.variables.items() if defaults.get(k) != v}


def _without_empty_input(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of some variables without `input` if that is empty, as it is by default."""
    return {name: value for name, value in variables.items() if value or name != "input"}
