"""A function's name has to be in its own case."""

from plandiff.plans.executors import quirks as q
from plandiff.plans.executors.since_0_4_6 import EXECUTORS as EARLIER

EXECUTORS = tuple(executor.without(q.FUNCTION_CASE) for executor in EARLIER)
