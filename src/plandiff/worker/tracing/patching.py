"""Wrapping a library's functions from the moment that it is imported, however late that is."""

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

# Each patch is applied inside this, which may keep its failure from the program.
guard: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext

_waiting: defaultdict[str, list[Callable[[Any], None]]] = defaultdict(list)


def around(place: str, wrapper: Function) -> None:
    """Have `module:Class.method` call `wrapper`, with the original before its own arguments."""
    module, _, path = place.partition(":")
    *owners, name = path.split(".")

    def patch(found: Any) -> None:
        owner = functools.reduce(getattr, owners, found)
        written = inspect.getattr_static(owner, name)
        original = getattr(written, "__func__", written)

        def plain(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await wrapper(original, *args, **kwargs)

        chosen = awaited if inspect.iscoroutinefunction(wrapper) else plain
        patched = functools.wraps(original)(chosen)
        setattr(owner, name, patched if written is original else type(written)(patched))

    when_imported(module, patch)


def listen_to(stream: Any, note: Callable[[str], None]) -> None:
    """Have `note` see each text that is written to a stream, such as `sys.stdout`."""
    write = stream.write

    def write_and_note(text: str) -> Any:
        written = write(text)
        note(text)
        return written

    stream.write = write_and_note


def when_imported(module: str, patch: Callable[[Any], None]) -> None:
    if module in sys.modules:
        patch(sys.modules[module])
        return
    if not _waiting:
        sys.meta_path.insert(0, _Finder())
    _waiting[module].append(patch)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _waiting else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        for patch in _waiting[self.name]:
            with guard():
                patch(module)
