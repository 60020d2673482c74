"""Services

A service's arguments are passed by name, since their order has changed: the second, which was the
key, is now the service's id. An Azure service keeps the `api_version` that it used by default.
"""

import re

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting import kinds
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import find_argument, keywords_of

_ADD_SERVICE_METHOD = re.compile(r"add_(chat|text_completion|text_embedding_generation)_service")
_RENAMED_KEYWORDS = {"model_id": "ai_model_id"}
_LOGGER_KEYWORDS = ("log", "logger")
_REMOVED_KEYWORDS = ("api_type", "ad_auth", "use_extensions")


def _rewrite_service_constructor(
    editor: Editor, call: cst.Call, service_id: str | None = None
) -> str | None:
    """Rewrite a service's constructor to pass every argument by its modern name, and no logger.

    `service_id` is the code of an id to add. Azure's old default `api_version` is written out.
    Return None if nothing changes, and raise CannotRewrite for an argument that is gone.
    """
    class_name = editor.values.of(call.func).leaf
    if class_name not in kinds.SERVICES or not (
        parameters := editor.api.positional_parameters(class_name)
    ):
        return None
    unpacked = [arg for arg in call.args if arg.star == "**"]
    explicit_call = call.with_changes(args=[arg for arg in call.args if arg not in unpacked])
    bound = editor.bind_arguments(explicit_call, " ".join(parameters), allow_unknown=True)
    for name in bound:
        if name in _REMOVED_KEYWORDS or (name == "endpoint" and "OpenAI" in class_name):
            raise CannotRewrite(
                f"`{name}` is gone; configure a client, and pass it as `async_client`"
            )

    keywords = {
        _RENAMED_KEYWORDS.get(name, name): editor.new_code(value)
        for name, value in bound.items()
        if name not in _LOGGER_KEYWORDS
    }
    old_version = editor.api.azure_version(class_name) if class_name.startswith("Azure") else None
    may_set_version = unpacked or "api_version" in keywords or "async_client" in keywords
    if old_version and not may_set_version:
        keywords["api_version"] = py.literal(old_version)
        editor.app.keeps_azure_version = True
    if service_id:
        keywords["service_id"] = service_id
    if [*keywords] == keywords_of(explicit_call):
        return None
    args = [f"{name}={value}" for name, value in keywords.items()]
    args += [f"**{editor.new_code(arg.value)}" for arg in unpacked]
    return editor.format_call(editor.new_code(call.func), *args)


def _rewrite_add_service(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `kernel.add_chat_service(id, service)` and its like into `kernel.add_service`.

    The id moves into the service's constructor, if the service is constructed in the call. Raise
    CannotRewrite if the call's result is used, or the service is missing or a lambda.
    """
    if not _is_add_service_call(editor, call):
        return None
    if type(editor.values.parent[call]) is not cst.Expr:
        raise CannotRewrite("`add_service` gives no kernel back; call it on a line of its own")
    bound = editor.bind_arguments(call, "service_id service overwrite")
    service = bound.get("service")
    if service is None or isinstance(service, cst.Lambda):
        raise CannotRewrite(
            "`kernel.add_service` takes no function that makes a service; give it the service"
        )
    constructor = None
    if isinstance(service, cst.Call):
        service_id = editor.new_code(bound["service_id"])
        constructor = _rewrite_service_constructor(editor, service, service_id)
    if constructor is None and "service_id" in bound and _names_a_service(editor):
        editor.add_todo("the service has lost this id; give it to its constructor as `service_id`")
    kernel = editor.new_receiver_code(call)
    overwrite = "True" if _may_be_added_again(editor, call) else None
    return editor.format_call(
        f"{kernel}.add_service", constructor or editor.new_code(service), overwrite=overwrite
    )


def _names_a_service(editor: Editor) -> bool:
    """Check whether the app anywhere asks a kernel for a service by its id."""
    return any(re.fullmatch(r"(get|set_default)_\w*service", name) for name in editor.values.calls)


def _is_add_service_call(editor: Editor, call: cst.Call) -> bool:
    return bool(_ADD_SERVICE_METHOD.fullmatch(editor.values.method(call, "kernel")))


def _may_be_added_again(editor: Editor, call: cst.Call) -> bool:
    """Check whether a call is in a loop, or an earlier call added the same id or service.

    The old kernel had separate ids for each kind of service, and silently accepted an id twice.
    """
    if editor.values.enclosing(call, cst.For, cst.While):
        return True
    for earlier in editor.earlier_calls(call, lambda other: _is_add_service_call(editor, other)):
        for position, keyword in (0, "service_id"), (1, "service"):
            value = find_argument(call, position, keyword)
            earlier_value = find_argument(earlier, position, keyword)
            if value and earlier_value and value.deep_equals(earlier_value):
                return True
    return False


def _rewrite_kernel_constructor(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `Kernel(log=...)` into `Kernel()`, for a release that had contexts.

    Raise CannotRewrite for any other argument than a logger or `services`.
    """
    if editor.values.of(call.func).leaf != "Kernel" or not editor.api.has_context:
        return None
    keywords = keywords_of(call)
    if any(keyword not in (*_LOGGER_KEYWORDS, "services") for keyword in keywords):
        raise CannotRewrite(
            "a modern kernel takes no such argument; add its services and plugins one by one"
        )
    if any(keyword in _LOGGER_KEYWORDS for keyword in keywords):
        return editor.format_call(editor.new_code(call.func))
    return None


RULES = [
    (cst.Call, _rewrite_service_constructor),
    (cst.Call, _rewrite_add_service),
    (cst.Call, _rewrite_kernel_constructor),
]
