"""From release 1.0.2, the text of a list result has all the items, and not only the first."""

from plandiff.plans.executors import quirks
from plandiff.plans.executors.since_1_0_0 import EXECUTORS as EARLIER

EXECUTORS = tuple(executor.without(quirks.LIST_AS_TEXT) for executor in EARLIER)
