"""Services

A service's arguments are passed by name, since their order has changed: the second, which was the
key, is now the service's id. An Azure service keeps the `api_version` that it used by default.
"""

import re

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting import kinds
from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.trees import argument

_ADDERS = re.compile(r"add_(chat|text_completion|text_embedding_generation)_service")
_RENAMED = {"model_id": "ai_model_id"}
_LOGGERS = ("log", "logger")
_GONE = ("api_type", "ad_auth", "use_extensions")


def _service(code: Editor, call: cst.Call, service_id: str | None = None) -> str | None:
    kind = code.values.of(call.func).leaf
    if kind not in kinds.SERVICES or not (positions := code.api.positions(kind)):
        return None
    spread = [given for given in call.args if given.star == "**"]
    own = call.with_changes(args=[given for given in call.args if given not in spread])
    given = code.bind(own, " ".join(positions), others=True)
    if gone := [n for n in given if n in _GONE or (n == "endpoint" and "OpenAI" in kind)]:
        raise ByHand(f"`{gone[0]}` is gone; configure a client, and pass it as `async_client`")
    named = {_RENAMED.get(k, k): code.text(v) for k, v in given.items() if k not in _LOGGERS}
    version = kind.startswith("Azure") and code.api.azure_version(kind)
    if version and not (spread or {"api_version", "async_client"} & named.keys()):
        named["api_version"] = py.literal(version)
        code.app.keeps_azure_version = True
    if service_id:
        named["service_id"] = service_id
    if [*named] == [given.keyword and given.keyword.value for given in own.args]:
        return None
    rest = [f"**{code.text(given.value)}" for given in spread]
    return code.call(code.text(call.func), *(f"{k}={v}" for k, v in named.items()), *rest)


def _add(code: Editor, call: cst.Call) -> str | None:
    if not _ADDERS.fullmatch(code.values.method(call, "kernel")):
        return None
    if type(code.values.parent[call]) is not cst.Expr:
        raise ByHand("`add_service` gives no kernel back; call it on a line of its own")
    given = code.bind(call, "service_id service overwrite")
    service = given.get("service")
    if service is None or isinstance(service, cst.Lambda):
        raise ByHand("give `kernel.add_service` the service itself")
    inline = isinstance(service, cst.Call) and _service(
        code, service, code.text(given["service_id"])
    )
    kernel, overwrite = code.receiver(call), "True" if _is_added_again(code, call) else None
    return code.call(f"{kernel}.add_service", inline or code.text(service), overwrite=overwrite)


def _is_added_again(code: Editor, call: cst.Call) -> bool:
    """Each kind of service had ids of its own, and the old kernel took a second in silence."""
    values = code.values
    if values.enclosing(call, cst.For, cst.While):
        return True
    earlier = code.earlier_calls(
        call, lambda other: _ADDERS.fullmatch(values.method(other, "kernel"))
    )
    parts = ((0, "service_id"), (1, "service"))
    return any(
        (mine := argument(call, *part))
        and (theirs := argument(other, *part))
        and mine.deep_equals(theirs)
        for other in earlier
        for part in parts
    )


def _kernel(code: Editor, call: cst.Call) -> str | None:
    if code.values.of(call.func).leaf != "Kernel" or not code.api.has_context:
        return None
    names = [given.keyword and given.keyword.value for given in call.args]
    if {*names} - {*_LOGGERS, "services"}:
        raise ByHand("a modern kernel takes no such argument; add its parts one by one")
    return code.call(code.text(call.func)) if {*names} & {*_LOGGERS} else None


RULES = [(cst.Call, _service), (cst.Call, _add), (cst.Call, _kernel)]
