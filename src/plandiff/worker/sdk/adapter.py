"""Choosing the adapter for the installed release.

An era is a module `since_X_Y_Z` with a class `Era`, which overrides what is different in it.
"""

from functools import cache
from importlib import import_module
from importlib.metadata import version

from .. import eras
from .calls import Calls
from .contracts import Contracts
from .planners import Planners
from .services import Services


class Adapter(Calls, Planners, Services, Contracts):
    """The API as most releases have it."""


@cache
def release() -> str:
    return version("semantic-kernel")


@cache
def sdk() -> Adapter:
    adapter: Adapter = import_module(f".{eras.module_for(release(), __file__)}", __package__).Era()
    return adapter
