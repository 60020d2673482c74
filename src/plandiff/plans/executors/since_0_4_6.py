"""Every attribute is expanded."""

from dataclasses import replace

from plandiff.plans.executors import quirks as q
from plandiff.plans.executors.since_0_3_15 import EXECUTORS as EARLIER

_SPARING = replace(
    q.UNEXPANDED_VARIABLE,
    spares=lambda a: a.name != "input" and a.holder and not a.declared,
    rule=("error", "Declare the parameter, or give the variable another name."),
)

EXECUTORS = (replace(EARLIER[0].changed(_SPARING), fails_on="parameters"), *EARLIER[1:])
