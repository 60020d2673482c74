"""Choosing the adapter for the installed release.

An era is a module `since_X_Y_Z` with a class `Era`, which overrides what is different from then on.
"""

import os
import re
from functools import cache
from importlib import import_module
from importlib.metadata import version

from .calls import Calls
from .contracts import Contracts
from .plans import Plans
from .services import Services


class Adapter(Calls, Plans, Services, Contracts):
    """The API as every supported release has it."""


@cache
def release() -> str:
    return version("semantic-kernel")


@cache
def sdk() -> Adapter:
    files = os.listdir(os.path.dirname(__file__))
    eras = {_numbers(f): f.removesuffix(".py") for f in files if f.startswith("since_")}
    start = max((first for first in eras if first <= _numbers(release())), default=min(eras))
    adapter: Adapter = import_module(f".{eras[start]}", __package__).Era()
    return adapter


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))
