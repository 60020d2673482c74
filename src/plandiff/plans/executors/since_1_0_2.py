"""A list's text is all its items."""

from plandiff.plans.executors import quirks as q
from plandiff.plans.executors.since_1_0_0 import EXECUTORS as EARLIER

EXECUTORS = tuple(executor.without(q.LIST_AS_TEXT) for executor in EARLIER)
