"""Finding the error that matters among the SDK's wrappers, and the user's part of its traceback."""

import dis
import os
import re
import sys
import sysconfig
import traceback
from importlib.util import find_spec
from types import CodeType, ModuleType, TracebackType
from typing import Any

from .. import ownership
from ..wire import Failure
from . import anatomy, values

# The attribute that an injected fault carries.
INJECTED_MARK = "_plandiff_injected"

_SDK = find_spec("semantic_kernel")
_SDK_FOLDER = os.path.join(os.path.dirname(_SDK.origin or ""), "") if _SDK else "\0"
_ASYNCIO_FOLDER = os.path.join(sysconfig.get_path("stdlib"), "asyncio", "")
_NOT_THE_USERS = (_SDK_FOLDER, ownership.WORKER, _ASYNCIO_FOLDER, "<frozen ")

# Each environment has its own pydantic, whose messages link to its own version's manual.
_PYDANTIC_LINK = re.compile(r"\n +For further information visit \S+")


def describe_error(error: BaseException, *, outermost: bool = False) -> Failure:
    chain = _chain(error)
    if not outermost:
        error = next((link for link in chain if not _is_a_wrapper(link)), chain[-1])
    try:
        message = _PYDANTIC_LINK.sub("", str(error))
    except Exception:
        message = repr(values.encode(error.args))
    return Failure(
        type=type(error).__name__,
        message=values.text(message),
        # Each release of openai words the same HTTP error its own way.
        sdk_wording=_is_worded_by_sdk(error) or anatomy.descends_from(error, "APIStatusError"),
        injected=any(INJECTED_MARK in vars(link) for link in chain),
        traceback=values.text(_users_frames(error)),
        traits=_traits(error),
        members=[describe_error(member) for member in _members(error)],
        sdk_call=_sdk_call(chain, error),
    )


def _traits(error: BaseException) -> dict[str, Any]:
    """What a handler could tell it by, besides its type and message."""
    home = getattr(sys.modules.get(type(error).__module__), "__file__", None) or ""
    traits = {
        name: values.encode(value)
        for name, value in anatomy.attributes_of(error).items()
        # A library's exception holds the library's own objects, so only its codes count.
        if name != INJECTED_MARK and (ownership.is_the_users(home) or type(value) is int)
    }
    # The message of a lone argument is its text, which does not tell 404 from "404".
    if not home and len(error.args) == 1 and type(error.args[0]) is not str:
        traits["args"] = type(error.args[0]).__name__
    return traits


def _members(error: BaseException) -> tuple[BaseException, ...]:
    is_group = anatomy.descends_from(error, "BaseExceptionGroup")
    return getattr(error, "exceptions", ()) if is_group else ()


def _chain(error: BaseException) -> list[BaseException]:
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and not any(link is seen for seen in chain):
        chain.append(link)
        # The early SDK's wrappers hold their cause as their last argument.
        held = link.args[-1] if link.args and _is_in_the_sdk(type(link).__module__) else None
        context = None if link.__suppress_context__ else link.__context__
        link = link.__cause__ or (held if isinstance(held, BaseException) else context)
    return chain


def _is_a_wrapper(error: BaseException) -> bool:
    """The user's code may raise one of the SDK's classes, and the error is then the user's."""
    return _is_in_the_sdk(type(error).__module__) and _is_worded_by_sdk(error)


def _is_worded_by_sdk(error: BaseException) -> bool:
    """Whether a `raise` in the SDK made it. `int("x")` failing there has Python's wording."""
    origin: TracebackType | None = error.__traceback__
    if origin is None:
        return _is_in_the_sdk(type(error).__module__)
    while origin.tb_next:
        origin = origin.tb_next
    code = origin.tb_frame.f_code
    raised = dis.opname[code.co_code[origin.tb_lasti]] == "RAISE_VARARGS"
    return raised and is_the_sdks(code)


def _sdk_call(chain: list[BaseException], error: BaseException) -> str:
    # The outermost wrapper has the frames that are furthest from where it was raised.
    links = chain[: [link is error for link in chain].index(True) + 1]
    call = ""
    for frame, _ in (entry for link in links for entry in traceback.walk_tb(link.__traceback__)):
        if ownership.is_the_users(frame.f_code.co_filename):
            call = ""
        elif not call and is_the_sdks(frame.f_code):
            call = name_of(frame.f_code)
    return "" if any(INJECTED_MARK in vars(link) for link in chain) else call or unfit_use(error)


def unfit_use(error: BaseException) -> str:
    """What the SDK lacks, or takes in another form. Python refuses these before the SDK runs."""
    if isinstance(error, ImportError) and _is_in_the_sdk(error.name):
        return f"import {error.name}"
    if isinstance(error, AttributeError) and error.name:
        owner = error.obj if isinstance(error.obj, type) else type(error.obj)
        if isinstance(error.obj, ModuleType) and _is_in_the_sdk(error.obj.__name__):
            return f"{error.obj.__name__}.{error.name}"
        return f"{owner.__name__}.{error.name}" if _is_in_the_sdk(owner.__module__) else ""
    if type(error) is TypeError and (called := re.match(r"(\w+)[\w.]*(?=\(\) )", str(error))):
        homes = (
            vars(module).get(called[1])
            for name, module in [*sys.modules.items()]
            if _is_in_the_sdk(name)
        )
        if any(_is_in_the_sdk(getattr(found, "__module__", "")) for found in homes):
            return called[0]
    return ""


def _is_in_the_sdk(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "semantic_kernel"


def is_the_sdks(code: CodeType) -> bool:
    return code.co_filename.startswith(_SDK_FOLDER)


def name_of(code: CodeType) -> str:
    # Python 3.10 has no qualified name here.
    return str(getattr(code, "co_qualname", code.co_name))


def _users_frames(error: BaseException) -> str:
    frames = [
        f
        for f in traceback.extract_tb(error.__traceback__)
        if not f.filename.startswith(_NOT_THE_USERS)
    ]
    # The user's code may itself be installed.
    own = [frame for frame in frames if ownership.is_the_users(frame.filename)]
    return "".join(traceback.format_list(own or frames))
