"""A sequential plan names its functions with a dash."""

from dataclasses import replace

from plandiff.plans.executors.since_0_9_0 import EXECUTORS as EARLIER

EXECUTORS = (replace(EARLIER[0], is_dotted=False), *EARLIER[1:])
