"""From release 0.4.6, `$NAME`s are also expanded in attributes other than `input`."""

from dataclasses import replace

from plandiff.plans.executors import quirks
from plandiff.plans.executors.executor import Attribute
from plandiff.plans.executors.since_0_3_15 import EXECUTORS as EARLIER


def _stays_literal(attribute: Attribute) -> bool:
    """Check whether an attribute other than `input` is undeclared and already has a value."""
    return attribute.name != "input" and bool(attribute.holder) and not attribute.declared


_UNEXPANDED_VARIABLE = replace(
    quirks.UNEXPANDED_VARIABLE,
    leaves_literal=_stays_literal,
    rule=("error", "Declare the parameter, or give the variable another name."),
)
_SEQUENTIAL, _BASIC, _ACTION = EARLIER

EXECUTORS = (
    replace(_SEQUENTIAL.with_replaced(_UNEXPANDED_VARIABLE), missing_attribute="parameters"),
    _BASIC,
    _ACTION,
)
