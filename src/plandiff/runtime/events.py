"""Reading a line of the wire as the event that it is."""

import json
from functools import cache
from typing import Any

from plandiff.worker import wire


def decode(line: bytes) -> tuple[int, wire.Event]:
    """The job's id and the event. Raises ValueError or KeyError."""
    match json.loads(line):
        case [0, "Ready", {"protocol": wire.PROTOCOL} as fields]:
            # It may come while the main thread is still importing pydantic.
            return 0, wire.Ready(**fields)
        case [int(job), str(name), dict(fields)] if name != "Ready":
            return job, _reader(name).validate_python(fields)
    raise ValueError(f"this is not version {wire.PROTOCOL}")


@cache
def _reader(name: str) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter({kind.__name__: kind for kind in wire.Event.__subclasses__()}[name])
