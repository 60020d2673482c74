"""From release 1.0.0, a step's error ends the plan, and a dict converts as in the modern SDK."""

from plandiff.plans.executors import quirks
from plandiff.plans.executors.since_0_9_3 import EXECUTORS as EARLIER

EXECUTORS = tuple(
    executor.without(quirks.SWALLOWED_ERROR, quirks.ARGUMENT_COERCION) for executor in EARLIER
)
