"""This module chooses the adapter for the installed SDK release.

An adapter gives the rest of the worker one interface to any release. Each module `since_X_Y_Z`
has a class `Era`, which is the adapter from that release on, and overrides what is different there.
"""

from functools import cache
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec

from .. import eras
from .calls import Calls
from .contracts import Contracts
from .planners import Planners
from .services import Services
from .successors import installed_successor


class Adapter(Calls, Planners, Services, Contracts):
    """An Adapter drives and traces the SDK's API as most releases have it."""


@cache
def release() -> str:
    """Return the version of the installed Semantic Kernel, without importing it.

    Where a successor is installed in its place, return that framework's name and version.
    """
    if not has_kernel() and (successor := installed_successor()):
        return successor.label()
    return version("semantic-kernel")


@cache
def has_kernel() -> bool:
    """Check whether Semantic Kernel is installed."""
    return find_spec("semantic_kernel") is not None


@cache
def sdk() -> Adapter:
    """Return this process's one adapter, which suits the installed release.

    Beside a successor alone it has nothing to patch, and only answers questions about functions.
    """
    if not has_kernel() and installed_successor():
        return Adapter()
    era_module = import_module(f".{eras.module_for(release(), __file__)}", __package__)
    adapter: Adapter = era_module.Era()
    return adapter
