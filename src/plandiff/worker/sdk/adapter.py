"""Choosing the adapter for the installed release.

An era is a module `since_X_Y_Z` with a class `Era`, which overrides what is different from then on.
"""

from functools import cache
from importlib import import_module
from importlib.metadata import version

from .. import eras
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
    adapter: Adapter = import_module(f".{eras.module_for(release(), __file__)}", __package__).Era()
    return adapter
