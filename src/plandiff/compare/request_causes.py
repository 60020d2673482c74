"""Why a request to a service, or the way that the model is asked, differs."""

from plandiff.cases.model_settings import ROUTE, TOOLS, tools_of
from plandiff.compare.differences import Difference
from plandiff.compare.evidence import Evidence
from plandiff.compare.provenance import knock_on
from plandiff.compare.values import ABSENT, changes
from plandiff.trace import Finding
from plandiff.worker.wire import GROUPED_ARGUMENTS


def settings_cause(difference: Difference) -> Finding:
    names = sorted({*difference.old, *difference.modern})
    if names[0] in ROUTE:
        return "request-changed", f"the model is asked with another {' and '.join(names)}"
    if names[0] not in TOOLS:
        return "model-settings", ""
    old, modern = tools_of(difference.old), tools_of(difference.modern)
    for path, was, now in changes(old, modern):
        if ABSENT in (was, now) and len(path) == 1:
            return (
                "tool-schema",
                f"only the {'modern' if was == ABSENT else 'old'} side offers {path[0]}",
            )
        return "tool-schema", f"{path[0]} is described otherwise, at {'.'.join(map(str, path[1:]))}"
    return "tool-schema", "the same tools are offered in another order or form"


def http_cause(evidence: Evidence, difference: Difference) -> Finding:
    old, modern = evidence.calls(difference)
    if (old and evidence.earlier_in_step(difference)) or (
        not old and knock_on(evidence, difference)
    ):
        return "knock-on", ""
    grouped = [name for name in GROUPED_ARGUMENTS if old and old.given.get(name)]
    if old and modern and old.is_operation and grouped and grouped[0] not in modern.given:
        return "request-changed", (
            f"the modern SDK drops {' and '.join(grouped)}, and takes each parameter of "
            f"{old.function} by its own name. `plandiff migrate --preserve` passes them so"
        )
    number, *part = difference.path
    if not part:
        side = "modern" if difference.old == ABSENT else "old"
        return "request-changed", f"only the {side} side sends this request"
    if part[0] == "after":
        return "request-changed", "the request is sent at another point among the calls"
    request = (old or evidence.old).http[int(number)].request
    what = {"json": "body", "form": "body", "parts": "body"}.get(str(part[0]), part[0])
    return "request-changed", f"{request['method']} {request['url']} differs in its {what}"
