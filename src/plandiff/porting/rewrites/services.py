"""Services

A service's arguments are passed by name, since their order has changed: the second, which was the
key, is now the service's id. An Azure service keeps the `api_version` that it used by default,
unless the app needs tools or streams, which that version lacks. One with no key gets the credential
that it used to find by itself. A default service is moved to the front of the kernel's services.
"""

import re

import libcst as cst

from plandiff.cases.model_settings import AZURE_VERSION_WITH_TOOLS, lacks_tools
from plandiff.environments.history import AZURE_KEY_VARIABLE
from plandiff.plans.flows import python_text as py
from plandiff.porting import kinds
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.rewrites.tool_settings import offers_tools
from plandiff.porting.trees import (
    DROP,
    dotted_name_of,
    find_argument,
    keyword_argument,
    keywords_of,
    text_of_literal,
    with_keywords_for,
    without_keywords,
)
from plandiff.porting.values import Values

_ADD_SERVICE_METHOD = re.compile(r"add_(chat|text_completion|text_embedding_generation)_service")
_RENAMED_KEYWORDS = {"model_id": "ai_model_id"}
_LOGGER_KEYWORDS = ("log", "logger")
_REMOVED_KEYWORDS = ("api_type", "ad_auth", "use_extensions")
_AZURE_SIGN_INS = ("api_key", "ad_token", "ad_token_provider", "async_client", "credential")
_SET_DEFAULT_METHOD = re.compile(
    r"set_default_(chat|text_completion|text_embedding_generation)_service"
)


def _rewrite_service_constructor(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Rewrite a service's constructor to pass every argument by its modern name, and no logger.

    The service also gets the id that it was added under, and what Azure's service no longer
    supplies by itself. Raise CannotRewrite for an argument that is gone.
    """
    values = editor.values
    class_name = values.of(call.func).leaf
    if class_name not in kinds.SERVICES:
        return None
    new = editor.rewrite_children(call)
    if parameters := editor.api.positional_parameters(class_name):
        explicit = call.with_changes(args=[arg for arg in call.args if arg.star != "**"])
        bound = editor.bind_arguments(explicit, " ".join(parameters), allow_unknown=True)
        new = _with_modern_keywords(editor, with_keywords_for(new, parameters), class_name, bound)
    is_unpacked = any(arg.star for arg in call.args)
    if class_name.startswith("Azure") and not is_unpacked:
        new = _with_azure_defaults(editor, new, class_name)
    if service_id := _id_given_later(editor, call):
        new = editor.with_keyword(new, "service_id", editor.new_code(service_id))
    return new


def _with_modern_keywords(
    editor: Editor, call: cst.Call, class_name: str, bound: dict[str, cst.BaseExpression]
) -> cst.Call:
    """Return a service's constructor, whose arguments all have keywords, with the modern ones."""
    old = editor.app.old_signatures.signature("", class_name)
    renamed, removed = {**_RENAMED_KEYWORDS}, [*_LOGGER_KEYWORDS]
    for name, value in bound.items():
        # Code that passes what its own release never took is broken already.
        was_valid = old is None or old.has_parameter(name)
        is_gone = name in _REMOVED_KEYWORDS or (name == "endpoint" and "OpenAI" in class_name)
        if name == "ad_auth" and was_valid and dotted_name_of(value) in ("True", "False"):
            removed.append(name)
            if dotted_name_of(value) == "True":
                renamed["api_key"] = "ad_token"
        elif is_gone and was_valid:
            raise CannotRewrite(
                f"`{name}` is gone; make an `openai.AsyncOpenAI` or `AsyncAzureOpenAI` with the "
                "`base_url` and the key, and pass it as `async_client`"
            )
    removed += [name for name in keywords_of(call) if name and name not in bound]
    call = without_keywords(call, *removed)
    args = [
        arg.with_changes(keyword=cst.Name(renamed[name])) if name in renamed else arg
        for arg, name in zip(call.args, keywords_of(call), strict=True)
    ]
    return call if args == [*call.args] else call.with_changes(args=args)


def _with_azure_defaults(editor: Editor, call: cst.Call, class_name: str) -> cst.Call:
    """Return an Azure service's constructor with its version and its sign-in written out."""
    if keyword_argument(call, "async_client"):
        return call
    given = keyword_argument(call, "api_version")
    version = text_of_literal(given) if given else editor.api.azure_version(class_name)
    if (
        version
        and "Embedding" not in class_name
        and lacks_tools(version)
        and _needs_tools_or_streams(editor.values)
    ):
        call = editor.with_keyword(call, "api_version", py.literal(AZURE_VERSION_WITH_TOOLS))
        editor.app.notes.append(
            f"Azure's API version goes from {version} to {AZURE_VERSION_WITH_TOOLS}, since tools "
            "and the modern SDK's streams need that"
        )
    elif version and not given:
        call = editor.with_keyword(call, "api_version", py.literal(version))
    is_signed_in = (
        keyword_argument(call, *_AZURE_SIGN_INS) or AZURE_KEY_VARIABLE in editor.app.variables
    )
    if editor.api.finds_azure_credential and not is_signed_in and all(keywords_of(call)):
        credential = editor.import_name("azure.identity.DefaultAzureCredential")
        call = editor.with_keyword(call, "credential", f"{credential}()")
    return call


def _needs_tools_or_streams(values: Values) -> bool:
    """Check whether an app streams, offers tools, or has a planner whose place tools may take."""
    streams = any(
        re.fullmatch(r"(run|invoke|complete|get)\w*_stream\w*", name) for name in values.calls
    )
    return streams or offers_tools(values) or bool(values.calls_to(*kinds.PLANNERS))


def _id_given_later(editor: Editor, constructor: cst.Call) -> cst.BaseExpression | None:
    """Return the id under which a service is added to a kernel, if its constructor can take it."""
    values = editor.values
    calls = (
        call
        for name in values.calls
        if _ADD_SERVICE_METHOD.fullmatch(name)
        for call in values.calls[name]
    )
    ids = [
        find_argument(call, 0, "service_id")
        for call in calls
        if values.of(find_argument(call, 1, "service")).origin is constructor
    ]
    first = ids[0] if ids else None
    if first is None or not all(each and each.deep_equals(first) for each in ids):
        return None
    call = values.enclosing(first, cst.Call)
    is_written_in_call = call is not None and values.is_inside(constructor, call)
    return first if is_written_in_call or text_of_literal(first) else None


def _rewrite_add_service(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `kernel.add_chat_service(id, service)` and its like into `kernel.add_service`.

    The id moves into the service's constructor, if that is known. Raise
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
    constructor = editor.values.of(service).origin
    keeps_id = isinstance(constructor, cst.Call) and _id_given_later(editor, constructor)
    if not keeps_id and "service_id" in bound and _names_a_service(editor):
        editor.add_todo("the service has lost this id; give it to its constructor as `service_id`")
    kernel = editor.new_receiver_code(call)
    overwrite = "True" if _may_be_added_again(editor, call) else None
    return editor.format_call(
        f"{kernel}.add_service", editor.new_code(service), overwrite=overwrite
    )


def _names_a_service(editor: Editor) -> bool:
    """Check whether the app anywhere asks a kernel for a service by its id."""
    return any(re.fullmatch(r"(get|set_default)_\w*service", name) for name in editor.values.calls)


def _rewrite_default_service(editor: Editor, statement: cst.Expr) -> cst.CSTNode | None:
    """Rewrite `kernel.set_default_..._service(id)`. The modern default is the first service.

    The old kernel had a default for chat templates, and another for all other prompts. It gave a
    function its service when the function was made. Raise CannotRewrite where either matters.
    """
    values, call = editor.values, statement.value
    method = _SET_DEFAULT_METHOD.fullmatch(values.method(call, "kernel"))
    if not (method and isinstance(call, cst.Call)):
        return None
    has_chats = bool(values.calls_to(*kinds.CHAT_TEMPLATES))
    if method[1] == "chat" and not has_chats:
        editor.app.notes.append("`set_default_chat_service` is gone. It chose no prompt's service")
        return DROP

    def makes_prompt(other: cst.Call) -> bool:
        return "semantic" in values.method(other, "kernel")

    ids = (
        find_argument(other, 0)
        for other in values.calls_in[editor.source]
        if _is_add_service_call(editor, other)
    )
    is_mixed = has_chats and any(
        re.fullmatch(r"(create|import)_semantic_\w+", name) for name in values.calls
    )
    if (
        is_mixed
        or editor.earlier_calls(call, makes_prompt)
        or "default" in map(values.constant, ids)
    ):
        raise CannotRewrite(
            "a modern kernel has one default service for all its prompts; give each prompt that is "
            "to use this one `PromptExecutionSettings(service_id=...)`"
        )
    kernel = editor.new_receiver_code(call)
    service_id = editor.new_code(editor.bind_arguments(call, "service_id")["service_id"])
    first = f"{service_id}: {kernel}.get_service({service_id})"
    return editor.make_statement(f"{kernel}.services = {{{first}, **{kernel}.services}}")


def _drop_null_logger(editor: Editor, statement: cst.Assign) -> cst.CSTNode | None:
    """Return DROP for the assignment of a NullLogger that is only handed to the SDK."""
    values = editor.values
    if values.of(getattr(statement.value, "func", None)).leaf != "NullLogger":
        return None
    users = [values.parent[use] for use in values.uses_of_value(statement.value)]
    calls = [values.parent[user] for user in users if isinstance(user, cst.Arg)]
    is_for_sdk = all(values.of(call).kind in ("kernel", "service") for call in calls)
    return DROP if is_for_sdk and len(calls) == len(users) else None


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
    (cst.Expr, _rewrite_default_service),
    (cst.Assign, _drop_null_logger),
]
