"""What the SDK hands back to the user's code. It shows which call a release has changed."""

import contextlib
import itertools
import sys
from types import CodeType
from typing import Any

from .. import ownership, wire
from ..channel import Channel
from . import values
from .failures import is_the_sdks, name_of

_MOST = 500


def watch(channel: Channel) -> None:
    """From Python 3.12 on, which can watch some functions and leave the rest at full speed."""
    if (monitoring := getattr(sys, "monitoring", None)) is None:
        return
    # An encoding of its own, since an answer that cannot be looked into is no blind spot.
    encoding, count = values.Encoding(values.current.aliases), itertools.count()

    def returned(code: CodeType, offset: int, value: Any) -> Any:
        if not is_the_sdks(code):
            return monitoring.DISABLE
        caller = sys._getframe(1).f_back
        if caller and ownership.is_the_users(caller.f_code.co_filename) and next(count) < _MOST:
            channel.send(wire.Answered(name_of(code), encoding.encode(value)))
        return None

    # The user's own profiler may have the place.
    with contextlib.suppress(ValueError):
        tool, event = monitoring.OPTIMIZER_ID, monitoring.events.PY_RETURN
        monitoring.use_tool_id(tool, "plandiff")
        monitoring.register_callback(tool, event, returned)
        monitoring.set_events(tool, event)
