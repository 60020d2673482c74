"""A fresh kernel with the case's plugins in it."""

import asyncio
import difflib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import wire
from ..sdk.adapter import sdk
from ..tracing.background import settle
from . import usercode


class PluginError(Exception):
    """The case names something as a plugin that is none."""


def build(job: wire.Job, memory: Any, loop: asyncio.AbstractEventLoop) -> Any:
    shared = {"$memory": memory} if job["memory"] else {}
    kernel = sdk().new_kernel()
    if job["kernel"]:
        kernel = usercode.load(job["kernel"])
        kernel = _call(kernel, {}, shared, loop) if callable(kernel) else kernel
        if not sdk().is_kernel(kernel):
            name = job["kernel"]["name"]
            raise TypeError(f"{name} gave {type(kernel).__name__}, not a Kernel")
    shared["$kernel"] = kernel
    if job["memory"]:
        sdk().add_memory(kernel, job["memory"]["plugin"], memory)
    lacks_model = not sdk().has_model(kernel)
    if lacks_model and job["model"]["expected"]:
        # Before the plugins, since a constructor that takes the kernel may ask it for the model.
        sdk().add_service(kernel, job["model"]["name"])
    for name, plugin in job["plugins"].items():
        if plugin["use"]["kind"] == "folder":
            _add_folder(kernel, name, Path(plugin["use"]["location"]))
        elif plugin["use"]["kind"] == "openapi":
            sdk().add_openapi(kernel, name, plugin["use"]["location"])
        else:
            _add_object(kernel, name, plugin, shared, loop)
    if lacks_model:
        sdk().add_missing_services(kernel, job["model"]["name"])
    for stub in job["stubs"]:
        _check_stub(kernel, stub)
    return kernel


def _check_stub(kernel: Any, stub: str) -> None:
    """A misspelt stub would let the real body run. But a flow may yet bring plugins of its own."""
    known = [sdk().name_of(function) for function in sdk().functions(kernel)]
    if stub not in known:
        near = difflib.get_close_matches(stub, known, 1, 0.85)
        if near or any(name.startswith(stub.partition("-")[0] + "-") for name in known):
            hint = f"; did you mean {near[0]}?" if near else ""
            raise PluginError(f"there is a stub for {stub}, but no such function{hint}")


def _add_object(
    kernel: Any,
    name: str,
    plugin: wire.Plugin,
    shared: dict[str, Any],
    loop: asyncio.AbstractEventLoop,
) -> None:
    """Add a class, what a factory returns, an instance or a single kernel function."""
    found = usercode.load(plugin["use"])
    if sdk().is_marked(found):
        found = {name: found}
    elif inspect.isclass(found) or inspect.isroutine(found):
        found = _call(found, plugin["arguments"], shared, loop)
    if not sdk().add_plugin(kernel, name, found):
        mark = sdk().mark.rpartition(":")[2]
        raise PluginError(f"{plugin['use']['name']} has no method marked with @{mark}")


def _add_folder(kernel: Any, name: str, folder: Path) -> None:
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder}")
    usercode.add_sibling_path(str(folder))
    sdk().add_folder(kernel, name, folder)


def _call(
    factory: Callable[..., Any],
    arguments: dict[str, Any],
    shared: dict[str, Any],
    loop: asyncio.AbstractEventLoop,
) -> Any:
    """Call with the case's arguments, and the kernel or memory where one is required by name."""
    arguments = {k: shared.get(v, v) if isinstance(v, str) else v for k, v in arguments.items()}
    # Asking for the signature of a constructor written in C is slow, and may fail.
    if not inspect.isclass(factory) or inspect.isfunction(factory.__init__):
        for name, parameter in inspect.signature(factory).parameters.items():
            if f"${name}" in shared and parameter.default is parameter.empty:
                arguments.setdefault(name, shared[f"${name}"])
    return settle(factory(**arguments), loop)
