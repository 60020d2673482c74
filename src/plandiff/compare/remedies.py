"""This module fits a cause's remedy to one run, wherever the general remedy would mislead."""

from plandiff.compare.differences import Difference
from plandiff.compare.evidence import Evidence

# The general remedies of these causes speak of a flow, which a program does not have.
_FOR_A_PROGRAM = {
    "flow-differs": "change the modern code to do what the old side does",
    "function-changed": "make the modern function behave as the old one does, or accept the change",
    "argument-coercion": "annotate the parameter as str, and convert it in the function's body",
    "swallowed-error": "decide whether the later steps should run; if so, catch the error",
}


def fitted_remedy(evidence: Evidence, difference: Difference) -> str:
    """Return what to do about a difference, or "" if its cause's general remedy fits."""
    successor = evidence.modern.successor
    if successor and difference.cause in successor.remedies:
        return successor.remedies[difference.cause]
    match difference.cause:
        case "plugin-load":
            return _for_load_failure(evidence)
        case "program-failed":
            return _for_program_failure(evidence)
        case "retry-loop":
            return _for_retry_loop(evidence)
        case "request-changed":
            return _for_changed_request(difference)
        case "program-output" if any(earlier.can_have_effects for earlier in evidence.earlier):
            return "deal with the differences before it, then change the line that shows this"
    return _FOR_A_PROGRAM.get(difference.cause, "") if evidence.run.kind.builds_own_kernel else ""


def _for_load_failure(evidence: Evidence) -> str:
    """Return the remedy for code that does not load on the modern side."""
    error = evidence.modern.error
    if error and error.type == "ModuleNotFoundError" and not error.sdk_call:
        return (
            "if that module is a package, add it to `requirements` under [modern] in plandiff.toml"
        )
    if evidence.modern.has_changed_code:
        return (
            "the port is not finished: mend the line that the traceback shows, and any TODO in it"
        )
    return ""


def _for_program_failure(evidence: Evidence) -> str:
    """Return the remedy for a program that an exception ended on one side."""
    if evidence.old.error:
        return "the modern side does not fail here; if that is what you want, accept it"
    return "mend the line that the traceback shows" if evidence.modern.has_changed_code else ""


def _for_retry_loop(evidence: Evidence) -> str:
    """Return the remedy for a retry loop. Only a loop of the modern side is there to be mended."""
    old_loops, modern_loops = evidence.loops["old"], evidence.loops["modern"]
    if any(count > modern_loops.get(function, 0) for function, count in old_loops.items()):
        return "the loop is the old side's, and the modern side has left it behind: accept that"
    return ""


def _for_changed_request(difference: Difference) -> str:
    """Return the remedy for a changed request, with the `ignore` rule that would let it pass."""
    if difference.field == "settings":
        addresses = [f"settings.{name}" for name in sorted({*difference.old, *difference.modern})]
    elif len(difference.path) > 1:
        addresses = [".".join(map(str, ["http", *difference.path[1:]]))]
    else:
        return "have both sides send this request or neither, or accept the change"
    rule = f"compare: {{ignore: [{', '.join(addresses)}]}}"
    return f"have the modern side send the same; if it does not matter, add `{rule}`"
