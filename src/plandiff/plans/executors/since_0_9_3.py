"""From release 0.9.3, a sequential plan names a function as `Plugin-function`, with a dash."""

from dataclasses import replace

from plandiff.plans.executors.since_0_9_0 import EXECUTORS as EARLIER

_SEQUENTIAL, _BASIC, _ACTION = EARLIER

EXECUTORS = (replace(_SEQUENTIAL, is_dotted=False), _BASIC, _ACTION)
