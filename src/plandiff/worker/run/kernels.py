"""Build a fresh kernel that has the case's plugins, memory and model."""

import asyncio
import difflib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import wire
from ..sdk.adapter import sdk
from ..tracing.background import await_if_needed
from . import usercode


class PluginError(Exception):
    """The case names a plugin that has no kernel function, or stubs a function that is missing."""


def build(job: wire.Job, memory: Any, loop: asyncio.AbstractEventLoop) -> Any:
    """Return the case's own kernel or a new one, with the plugins, memory and model added.

    Raise an error if the kernel or a plugin cannot be loaded, or if a stub's name looks misspelt.
    """
    injectable = {"$memory": memory} if job["memory"] else {}
    kernel = sdk().new_kernel()
    if job["kernel"]:
        kernel = usercode.load(job["kernel"])
        if callable(kernel):
            kernel = _call_factory(kernel, {}, injectable, loop)
        if not sdk().is_kernel(kernel):
            name = job["kernel"]["name"]
            raise TypeError(
                f"{name} gave {type(kernel).__name__}, not a Kernel. "
                "The case's `kernel` must name a Kernel, or a function that returns one"
            )
    injectable["$kernel"] = kernel
    if job["memory"]:
        sdk().add_memory(kernel, job["memory"]["plugin"], memory)
    lacks_model = not sdk().has_model(kernel)
    if lacks_model and job["model"]["expected"]:
        # The model comes before the plugins, since their constructors may ask the kernel for it.
        sdk().add_service(kernel, job["model"]["name"])
    for name, plugin in job["plugins"].items():
        if plugin["use"]["kind"] == "folder":
            _add_folder(kernel, name, Path(plugin["use"]["location"]))
        elif plugin["use"]["kind"] == "openapi":
            sdk().add_openapi(kernel, name, plugin["use"]["location"])
        else:
            _add_object(kernel, name, plugin, injectable, loop)
    if lacks_model:
        sdk().add_missing_services(kernel, job["model"]["name"])
    for stub in job["stubs"]:
        _check_stub(kernel, stub)
    return kernel


def _check_stub(kernel: Any, stub: str) -> None:
    """Raise PluginError if a stub's name looks misspelt, since the real body would then run.

    A name that is unlike any known function, and in no known plugin, is let through: a flow may yet
    add plugins of its own.
    """
    function_names = [sdk().name_of(function) for function in sdk().functions(kernel)]
    if stub in function_names:
        return
    similar = difflib.get_close_matches(stub, function_names, n=1, cutoff=0.85)
    plugin_prefix = stub.partition("-")[0] + "-"
    if similar or any(name.startswith(plugin_prefix) for name in function_names):
        hint = f"did you mean {similar[0]}?" if similar else "correct its name, or remove the stub"
        raise PluginError(f"there is a stub for {stub}, but no such function; {hint}")


def _add_object(
    kernel: Any,
    name: str,
    plugin: wire.Plugin,
    injectable: dict[str, Any],
    loop: asyncio.AbstractEventLoop,
) -> None:
    """Add a plugin that is given as a class, a factory, an instance or a single kernel function.

    Raise PluginError if the plugin has no kernel function.
    """
    plugin_object = usercode.load(plugin["use"])
    if sdk().is_decorated(plugin_object):
        plugin_object = {name: plugin_object}
    elif inspect.isclass(plugin_object) or inspect.isroutine(plugin_object):
        plugin_object = _call_factory(plugin_object, plugin["arguments"], injectable, loop)
    if not sdk().add_plugin(kernel, name, plugin_object):
        decorator = sdk().function_decorator.rpartition(":")[2]
        raise PluginError(f"{plugin['use']['name']} has no method marked with @{decorator}")


def _add_folder(kernel: Any, name: str, folder: Path) -> None:
    """Add the plugin in a folder, and put the folder on `sys.path`. The folder must exist."""
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder}")
    usercode.add_sibling_path(str(folder))
    sdk().add_folder(kernel, name, folder)


def _call_factory(
    factory: Callable[..., Any],
    arguments: dict[str, Any],
    injectable: dict[str, Any],
    loop: asyncio.AbstractEventLoop,
) -> Any:
    """Call a class or a factory with the case's arguments, and return the awaited result.

    `injectable` maps "$kernel" and "$memory" to those objects. Each replaces an argument with that
    text as its value, and fills a required parameter named `kernel` or `memory`.
    """
    arguments = {
        name: injectable.get(value, value) if isinstance(value, str) else value
        for name, value in arguments.items()
    }
    # Asking for the signature of a constructor written in C is slow, and may fail.
    if not inspect.isclass(factory) or inspect.isfunction(factory.__init__):
        for name, parameter in inspect.signature(factory).parameters.items():
            if f"${name}" in injectable and parameter.default is parameter.empty:
                arguments.setdefault(name, injectable[f"${name}"])
    return await_if_needed(factory(**arguments), loop)
