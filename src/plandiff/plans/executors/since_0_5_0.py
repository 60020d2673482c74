"""From release 0.5.0, a plan must spell a function's name in the case it was registered with."""

from plandiff.plans.executors import quirks
from plandiff.plans.executors.since_0_4_6 import EXECUTORS as EARLIER

EXECUTORS = tuple(executor.without(quirks.FUNCTION_CASE) for executor in EARLIER)
