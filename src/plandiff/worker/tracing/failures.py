"""Finding the error that matters among the SDK's wrappers, and the user's part of its traceback."""

import dis
import os
import re
import sys
import sysconfig
import traceback
from importlib.util import find_spec
from types import TracebackType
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
        error = next((link for link in chain if not _is_the_sdks(link)), chain[-1])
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
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return chain


def _is_the_sdks(error: BaseException) -> bool:
    """The user's code may raise one of the SDK's classes, and the error is then the user's."""
    return type(error).__module__.startswith("semantic_kernel.") and _is_worded_by_sdk(error)


def _is_worded_by_sdk(error: BaseException) -> bool:
    """Whether a `raise` in the SDK made it. `int("x")` failing there has Python's wording."""
    origin: TracebackType | None = error.__traceback__
    if origin is None:
        return type(error).__module__.startswith("semantic_kernel.")
    while origin.tb_next:
        origin = origin.tb_next
    code = origin.tb_frame.f_code
    raised = dis.opname[code.co_code[origin.tb_lasti]] == "RAISE_VARARGS"
    return raised and code.co_filename.startswith(_SDK_FOLDER)


def _users_frames(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    return "".join(
        traceback.format_list([f for f in frames if not f.filename.startswith(_NOT_THE_USERS)])
    )
