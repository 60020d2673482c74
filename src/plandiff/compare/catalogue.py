"""The causes that no one rule owns. The rest stand on their rules, in causes.py."""

from dataclasses import dataclass

from plandiff.plans.executors import QUIRKS


@dataclass(frozen=True)
class Cause:
    name: str
    meaning: str
    remedy: str
    # Whether it happens once, and so explains a whole row of differences.
    is_event: bool = False
    # Whether a flow can keep it.
    is_quirk: bool = False


SHARED = (
    *(Cause(q.name, q.meaning, q.remedy, q.is_event, q.is_whole) for q in QUIRKS.values()),
    Cause(
        "function-changed",
        "the same arguments gave another value or error",
        "a flow cannot mend this: give the modern side a plugin that behaves as before",
    ),
    Cause(
        "prompt-changed",
        "the same arguments gave the model other messages",
        "write the prompt or the chat so that both SDKs send it alike, or accept the new messages",
    ),
    Cause(
        "template-escaping",
        "a function called from a prompt got its argument HTML-escaped on one side",
        "call the function from the flow, or set allow_dangerously_set_content on the variable",
    ),
    Cause(
        "step-cap",
        "the runtime's limit on steps or rounds cut the flow short",
        "raise the limit, as the flow from `plandiff migrate --target` does",
        is_event=True,
    ),
    Cause(
        "retried-step",
        "the runtime tried a step again, so its side effects happened more than once",
        "allow one attempt, or make the step safe to repeat",
        is_event=True,
    ),
    Cause(
        "error-sent-to-model",
        "a step failed, and its error went to the model instead of the caller",
        "end the loop from a filter when a function raises, and raise it to the caller",
        is_event=True,
    ),
    Cause(
        "stale-state",
        "the plan changed during the pause, and the runtime took the saved state in silence",
        "save the plan's identity with the state, and refuse another",
    ),
    Cause(
        "unstable",
        "one side differs from itself when it is run again",
        "fix the time with `clock`, stub what varies, or add a `compare` rule for it",
    ),
    Cause("knock-on", "it follows from an earlier difference", "deal with the earlier one"),
    Cause(
        "unknown",
        "no rule has evidence for it",
        "read both sides with `plandiff explain`; `--repeat 3` shows if it varies by itself",
    ),
)
