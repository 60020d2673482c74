"""This module describes an exception as a `Failure`, which the two sides can be compared on.

The SDK wraps errors in its own exceptions, in ways that differ between releases. So the description
is of the error inside those wrappers, and has only the user's part of the traceback.
"""

import dis
import os
import re
import sys
import sysconfig
import traceback
from importlib.util import find_spec
from itertools import takewhile
from types import CodeType, ModuleType, TracebackType
from typing import Any

from .. import ownership
from ..wire import Failure
from . import object_parts, values

# An exception that a case injects carries an attribute of this name.
INJECTED_MARK = "_plandiff_injected"

# These are the packages whose errors are the SDK's. A program adds the successor that it runs on.
sdk_packages: list[str] = []
_sdk_path_prefixes: tuple[str, ...] = ()
_ASYNCIO_FOLDER = os.path.join(sysconfig.get_path("stdlib"), "asyncio", "")
# Frames from the SDK, and from files with these prefixes, never appear in a traceback.
_HIDDEN_PREFIXES = (ownership.WORKER_FOLDER, _ASYNCIO_FOLDER, "<frozen ")

# Each environment has its own pydantic, whose messages link to its own version's manual.
_PYDANTIC_LINK = re.compile(r"\n +For further information visit \S+")
# Python's message for a call with the wrong arguments starts like "Kernel.invoke() got". The group
# is the first part of the dotted name.
_CALLED_NAME = re.compile(r"(\w+)[\w.]*(?=\(\) )")


def count_as_sdk(package: str) -> None:
    """Treat a package's errors and frames as the SDK's from now on."""
    global _sdk_path_prefixes
    sdk_packages.append(package)
    if (spec := find_spec(package)) and spec.origin:
        folder = os.path.dirname(spec.origin)
        has_add_ons = package in ownership.SUCCESSORS.values()
        _sdk_path_prefixes += (folder if has_add_ons else os.path.join(folder, ""),)


count_as_sdk("semantic_kernel")


def describe_error(error: BaseException, *, outermost: bool = False) -> Failure:
    """Return a Failure for the first error in the chain of causes that is no wrapper of the SDK's.

    If all are wrappers, it is for the innermost. With `outermost`, it is for `error` itself.
    """
    chain = _cause_chain(error)
    if not outermost:
        error = next((link for link in chain if not _is_sdk_wrapper(link)), chain[-1])
    try:
        message = _PYDANTIC_LINK.sub("", str(error))
    except Exception:
        message = repr(values.encode(error.args))
    return Failure(
        type=type(error).__name__,
        message=values.text(message),
        # Each release of openai words the same HTTP error its own way.
        sdk_wording=_is_worded_by_sdk(error) or object_parts.descends_from(error, "APIStatusError"),
        injected=_has_injected_error(chain),
        traceback=values.text(_format_user_frames(chain, error)),
        is_sdk_internal=not _visible_frames(error),
        traits=_error_traits(error),
        members=[describe_error(member) for member in _group_members(error)],
        sdk_call=_find_sdk_call(chain, error),
    )


def _has_injected_error(chain: list[BaseException]) -> bool:
    """Check whether the case injected any of the errors in a chain of causes."""
    return any(INJECTED_MARK in vars(link) for link in chain)


def _error_traits(error: BaseException) -> dict[str, Any]:
    """Return the encoded attributes that a handler could tell an error by, besides its message."""
    # A built-in exception has no file.
    class_file = getattr(sys.modules.get(type(error).__module__), "__file__", None) or ""
    traits = {}
    for name, value in object_parts.attributes_of(error).items():
        # A library's exception holds the library's own objects, so only its integer codes count.
        if name != INJECTED_MARK and (ownership.is_user_code(class_file) or type(value) is int):
            traits[name] = values.encode(value)
    # The message of a lone argument is the argument's text, which does not tell 404 from "404".
    if not class_file and len(error.args) == 1 and type(error.args[0]) is not str:
        traits["args"] = type(error.args[0]).__name__
    return traits


def _group_members(error: BaseException) -> tuple[BaseException, ...]:
    """Return the errors inside an exception group, or none for any other error."""
    is_group = object_parts.descends_from(error, "BaseExceptionGroup")
    return getattr(error, "exceptions", ()) if is_group else ()


def _cause_chain(error: BaseException) -> list[BaseException]:
    """Return an error followed by its cause, the cause of that, and so on, each only once."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and not any(link is earlier for earlier in chain):
        chain.append(link)
        link = _cause_of(link)
    return chain


def _cause_of(error: BaseException) -> BaseException | None:
    """Return the error that led to this error, or None if there is none."""
    if error.__cause__:
        return error.__cause__
    # The early SDK's wrappers hold their cause as their last argument.
    if error.args and _is_sdk_module(type(error).__module__):
        last_argument = error.args[-1]
        if isinstance(last_argument, BaseException):
            return last_argument
    return None if error.__suppress_context__ else error.__context__


def _is_sdk_wrapper(error: BaseException) -> bool:
    """Check whether an error is of one of the SDK's classes, and the SDK itself raised it.

    The user's code may raise one of the SDK's classes too, and the error is then the user's.
    """
    return _is_sdk_module(type(error).__module__) and _is_worded_by_sdk(error)


def _is_worded_by_sdk(error: BaseException) -> bool:
    """Check whether a `raise` statement in the SDK made an error.

    An error such as that of `int("x")` has Python's wording, even if it happens inside the SDK. An
    error that was never raised is judged by its class.
    """
    innermost: TracebackType | None = error.__traceback__
    if innermost is None:
        return _is_sdk_module(type(error).__module__)
    while innermost.tb_next:
        innermost = innermost.tb_next
    code = innermost.tb_frame.f_code
    is_raise_statement = dis.opname[code.co_code[innermost.tb_lasti]] == "RAISE_VARARGS"
    return is_raise_statement and is_sdk_code(code)


def _find_sdk_call(chain: list[BaseException], error: BaseException) -> str:
    """Return the name of the SDK function that the user's code had called when `error` arose.

    If the error did not arise inside the SDK, the result is that of `incompatible_sdk_use`. It is
    "" for an injected error. `chain` is the chain of causes that `error` is part of.
    """
    if _has_injected_error(chain):
        return ""
    function_name = ""
    # The outermost wrapper has the outermost frames, so this goes from the callers inwards.
    for link in chain:
        for frame, _ in traceback.walk_tb(link.__traceback__):
            if ownership.is_user_code(frame.f_code.co_filename):
                function_name = ""
            elif not function_name and is_sdk_code(frame.f_code):
                function_name = qualified_name(frame.f_code)
        if link is error:
            break
    return function_name or incompatible_sdk_use(error)


def incompatible_sdk_use(error: BaseException) -> str:
    """Return the import, attribute or function that the SDK lacks or takes in another form.

    Python raises these errors before any code of the SDK runs, so their tracebacks do not show the
    SDK. The result is "" for any other error.
    """
    if isinstance(error, ImportError) and _is_sdk_module(error.name):
        return f"import {error.name}"
    if isinstance(error, AttributeError) and error.name:
        if isinstance(error.obj, ModuleType) and _is_sdk_module(error.obj.__name__):
            return f"{error.obj.__name__}.{error.name}"
        owner = error.obj if isinstance(error.obj, type) else type(error.obj)
        return f"{owner.__name__}.{error.name}" if _is_sdk_module(owner.__module__) else ""
    if type(error) is TypeError:
        called = _CALLED_NAME.match(str(error))
        if called and _is_defined_by_sdk(called[1]):
            return called[0]
    return ""


def _is_defined_by_sdk(name: str) -> bool:
    """Check whether the SDK's imported modules define a class or a function with this name."""
    for module_name, module in list(sys.modules.items()):
        if _is_sdk_module(module_name):
            definition = vars(module).get(name)
            if _is_sdk_module(getattr(definition, "__module__", "")):
                return True
    return False


def _is_sdk_module(module_name: str | None) -> bool:
    """Check whether a module's name is one of `sdk_packages`, or a name inside one."""
    return ownership.top_package(module_name or "") in sdk_packages


def is_sdk_code(code: CodeType) -> bool:
    """Check whether a code object comes from one of the SDK's files."""
    return code.co_filename.startswith(_sdk_path_prefixes)


def qualified_name(code: CodeType) -> str:
    """Return a code object's qualified name, or its bare name on Python 3.10, which lacks that."""
    return str(getattr(code, "co_qualname", code.co_name))


def _format_user_frames(chain: list[BaseException], error: BaseException) -> str:
    """Return the frames of the user's files that led to an error, formatted as Python does.

    An error that the SDK has wrapped has no frames of its callers, so those are taken from the
    wrappers in `chain`, or else from the present stack. If none of these frames is the user's, all
    the error's frames are shown but those of the SDK, the worker and asyncio.
    """
    wrappers = takewhile(lambda link: link is not error, chain)
    frames = [frame for link in [*wrappers, error] for frame in _visible_frames(link)]
    user_frames = _users_among(frames) or _users_among(traceback.extract_stack())
    # The user's code may itself be installed, and then looks like a library's.
    return "".join(traceback.format_list(user_frames or _visible_frames(error)))


def _visible_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the frames of an error's traceback, less those of the SDK, the worker and asyncio."""
    frames = traceback.extract_tb(error.__traceback__)
    hidden = *_sdk_path_prefixes, *_HIDDEN_PREFIXES
    return [frame for frame in frames if not frame.filename.startswith(hidden)]


def _users_among(frames: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    """Return the frames that are in the user's code."""
    return [frame for frame in frames if ownership.is_user_code(frame.filename)]
