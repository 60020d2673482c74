"""This module reports the values that the SDK's functions return to the user's code.

When the same code behaves differently on two releases, those values show which function changed.
"""

import contextlib
import itertools
import sys
from types import CodeType
from typing import Any

from .. import ownership, wire
from ..channel import Channel
from . import values
from .failures import is_sdk_code, qualified_name

_MAX_EVENTS = 500


def watch(channel: Channel) -> None:
    """Send an `SdkReturned` event when an SDK function returns to the user's code, up to a limit.

    This does nothing before Python 3.12, which is the first that can watch some functions and leave
    the rest at full speed.
    """
    monitoring = getattr(sys, "monitoring", None)
    if monitoring is None:
        return
    # With a separate encoding, a value that cannot be inspected is not reported as a blind spot.
    encoding = values.Encoding(values.current.aliases)
    counter = itertools.count()

    def on_return(code: CodeType, offset: int, value: Any) -> Any:
        """Report a return from the SDK to the user's code, and stop watching any other function."""
        if not is_sdk_code(code):
            return monitoring.DISABLE
        caller = sys._getframe(1).f_back
        is_to_user = caller is not None and ownership.is_user_code(caller.f_code.co_filename)
        if is_to_user and next(counter) < _MAX_EVENTS:
            channel.send(wire.SdkReturned(qualified_name(code), encoding.encode(value)))
        return None

    # The user's own profiler may already have taken this tool id.
    with contextlib.suppress(ValueError):
        tool, event = monitoring.OPTIMIZER_ID, monitoring.events.PY_RETURN
        monitoring.use_tool_id(tool, "plandiff")
        monitoring.register_callback(tool, event, on_return)
        monitoring.set_events(tool, event)
