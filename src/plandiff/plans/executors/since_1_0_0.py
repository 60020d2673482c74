"""A step's error ends the plan, and a dict is converted as the modern SDK does it."""

from plandiff.plans.executors import quirks as q
from plandiff.plans.executors.since_0_9_3 import EXECUTORS as EARLIER

EXECUTORS = tuple(executor.without(q.SWALLOWED_ERROR, q.ARGUMENT_COERCION) for executor in EARLIER)
