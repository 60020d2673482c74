"""This module wraps a library's functions as soon as the library is imported, however late."""

import contextlib
import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

Function = Callable[..., Any]

# Each patch that waits for an import is applied inside this context manager. Capture replaces it,
# so that a patch that fails does not fail the user's program.
guard: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext

# These are the patches that wait for an import, by the name of the module.
_pending_patches: defaultdict[str, list[Callable[[Any], None]]] = defaultdict(list)


def around(place: str, wrapper: Function) -> None:
    """Replace a function with one that calls `wrapper(original, *args, **kwargs)`.

    `place` is `module:function` or `module:Class.method`. If the module has not been imported, the
    function is replaced when it is. A static method or a class method stays one.
    """
    module_name, _, dotted_name = place.partition(":")
    *owner_names, name = dotted_name.split(".")

    def patch(module: Any) -> None:
        """Put the replacement into the module, or into the class that has the method."""
        owner = functools.reduce(getattr, owner_names, module)
        # This may be a `staticmethod` or a `classmethod` object, with the function inside.
        attribute = inspect.getattr_static(owner, name)
        original = getattr(attribute, "__func__", attribute)

        def call_wrapper(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        async def await_wrapper(*args: Any, **kwargs: Any) -> Any:
            return await wrapper(original, *args, **kwargs)

        replacement = await_wrapper if inspect.iscoroutinefunction(wrapper) else call_wrapper
        patched = functools.wraps(original)(replacement)
        if attribute is not original:
            patched = type(attribute)(patched)
        setattr(owner, name, patched)

    when_imported(module_name, patch)


def listen_to(stream: Any, listener: Callable[[str], None]) -> None:
    """Call `listener` with each text that is written to a stream, such as `sys.stdout`."""
    write = stream.write

    def write_and_note(text: str) -> Any:
        written = write(text)
        listener(text)
        return written

    stream.write = write_and_note


def when_imported(module_name: str, patch: Callable[[Any], None]) -> None:
    """Call `patch` with a module right after its import, or now if it is already imported."""
    if module_name in sys.modules:
        patch(sys.modules[module_name])
        return
    if not _pending_patches:
        sys.meta_path.insert(0, _PatchingFinder())
    _pending_patches[module_name].append(patch)


class _PatchingFinder:
    """This finder for `sys.meta_path` gives a _PatchingLoader to each module that has a patch."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Return the spec of a module that a patch waits for, or None for any other module."""
        if name not in _pending_patches:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin:
            spec.loader = _PatchingLoader(name, spec.origin)
        return spec


class _PatchingLoader(SourceFileLoader):
    """This loader runs a module as usual, and then applies the patches that wait for it."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        for patch in _pending_patches[self.name]:
            with guard():
                patch(module)
