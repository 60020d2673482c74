"""Services and kernels

A chat service becomes an `OpenAIChatCompletionClient`, which speaks the same API and stores
nothing. It is given the model, the endpoint and the API version that the SDK would have found, and
`.env` is loaded for it. Where there are tools, it gets the old limit on rounds. The variable that
held a kernel now holds its client, and is renamed.
"""

import libcst as cst

from plandiff.cases.model_settings import AZURE_VERSION_WITH_TOOLS, is_too_old_for_successors
from plandiff.plans.flows import python_text as py
from plandiff.porting.destinations.agent_framework import reach
from plandiff.porting.destinations.agent_framework.kernels import (
    Member,
    kernels_of,
    with_kernel_renamed,
)
from plandiff.porting.destinations.agent_framework.objects import (
    CHAT_SERVICES,
    CLIENT,
    origin_call,
    receiver_of,
)
from plandiff.porting.destinations.destination import default_azure_version
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import DROP, dotted_name_of, find_argument, keyword_argument
from plandiff.porting.values import Values

_SIGNATURES = {
    "OpenAIChatCompletion": "ai_model_id service_id api_key org_id default_headers async_client",
    "AzureChatCompletion": "service_id api_key deployment_name endpoint base_url api_version",
}
# This maps each of a service's parameters to the client's.
_PARAMETERS = {
    "ai_model_id": "model",
    "deployment_name": "model",
    "endpoint": "azure_endpoint",
    "ad_token_provider": "credential",
    **{name: name for name in ("api_key", "api_version", "credential", "org_id")},
    **{name: name for name in ("default_headers", "async_client")},
}
_ONLY_FOR_THE_SDK = ("service_id", "env_file_path", "env_file_encoding")


def _rewrite_service(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a chat service's constructor into a client's."""
    values, decisions = editor.values, kernels_of(editor.app).decisions
    name = values.of(call.func).leaf
    if name not in CHAT_SERVICES:
        return None
    bound = editor.bind_arguments(call, _SIGNATURES[name], allow_unknown=True)
    for parameter in bound.keys() - {*_PARAMETERS, *_ONLY_FOR_THE_SDK}:
        raise CannotRewrite(
            f"the client has no `{parameter}` like this; make an `openai` client with it, "
            "and pass that to `OpenAIChatCompletionClient` as `async_client`"
        )
    decisions.consume(bound.get("service_id"))
    given = {_PARAMETERS[p]: editor.new_code(node) for p, node in bound.items() if p in _PARAMETERS}
    found = _found_in_environment(editor, name, given)
    if found or given.keys().isdisjoint(("api_key", "credential", "async_client")):
        _load_dotenv(editor, bound.get("env_file_path"))
    version = values.constant(bound.get("api_version"))
    if is_too_old_for_successors(version):
        given["api_version"] = py.literal(AZURE_VERSION_WITH_TOOLS)
        editor.app.notes.append(
            f"Azure's API version goes from {version} to {AZURE_VERSION_WITH_TOOLS}, since the "
            "framework sends a limit on tokens under a name that the old one lacks"
        )
    keywords = {"model": None} | given | found
    if len(decisions.round_limits) > 1:
        editor.add_todo(
            "the app has several limits on rounds of tool calls; make a client for each"
        )
    if decisions.round_limits:
        limit = py.value({"max_iterations": max(decisions.round_limits)})
        keywords["function_invocation_configuration"] = limit
    return editor.format_call(editor.import_name(CLIENT), **keywords)


def _found_in_environment(editor: Editor, service: str, given: dict[str, str]) -> dict[str, str]:
    """Return the code of the client's arguments that the service would have found by itself."""
    environ = f"{editor.import_name('os')}.environ"
    if service.startswith("OpenAI"):
        found = {"model": f'{environ}["OPENAI_CHAT_MODEL_ID"]'}
    else:
        found = {"model": f'{environ}["AZURE_OPENAI_CHAT_DEPLOYMENT_NAME"]'}
        if "async_client" not in given:
            version = py.literal(default_azure_version(editor.api.release))
            found["azure_endpoint"] = f'{environ}["AZURE_OPENAI_ENDPOINT"]'
            found["api_version"] = f'{environ}.get("AZURE_OPENAI_API_VERSION", {version})'
    return {name: code for name, code in found.items() if name not in given}


def _load_dotenv(editor: Editor, path: cst.BaseExpression | None) -> None:
    """Load the file that a service used to read, unless the app loads `.env` by itself."""
    load = editor.import_name("dotenv.load_dotenv")
    if path:
        editor.insert_before(f"{load}({editor.new_code(path)})")
    elif not editor.values.calls.get("load_dotenv"):
        editor.insert_after_imports(f'{load}(".env")')


def _rewrite_kernel_assignment(
    editor: Editor, statement: cst.Assign | cst.AnnAssign
) -> cst.CSTNode | None:
    """Drop `kernel = Kernel()`, whose variable is to get its value where the service is added."""
    values, kernels, call = editor.values, kernels_of(editor.app), statement.value
    if not (isinstance(call, cst.Call) and values.of(call.func).leaf == "Kernel"):
        return None
    target = values.target_of(call)
    if call in kernels.problems or target is None or keyword_argument(call, "services"):
        return None
    is_needed = not (kernels.contents_of(call).services or kernels.is_dead(target))
    return editor.make_assignment(editor.new_code(target), "None", call) if is_needed else DROP


def _rewrite_kernel(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a kernel that is made with its one service into that service."""
    values, kernels = editor.values, kernels_of(editor.app)
    if values.of(call.func).leaf != "Kernel":
        return None
    services = [each for each in kernels.contents_of(call).services if each.call is call]
    if len(services) != 1 or len(call.args) != 1:
        raise CannotRewrite(
            kernels.problems.get(call)
            or "there is no kernel; use a chat client here, and give agents their `tools`"
        )
    return editor.new_code(services[0].expression)


def _rewrite_addition(editor: Editor, statement: cst.Expr) -> cst.CSTNode | None:
    """Rewrite `kernel.add_service(...)` into an assignment of the client."""
    values, kernels, call = editor.values, kernels_of(editor.app), statement.value
    if not isinstance(call, cst.Call) or values.method(call, "kernel") != "add_service":
        return None
    kernel = receiver_of(call)
    contents = kernels.contents_of(kernel)
    service = next(each for each in contents.services if each.call is call)
    if _alias_of(editor, kernel):
        return DROP
    origin = origin_call(values, kernel)
    is_own_variable = origin is not None and values.scope_of(origin) is values.scope_of(call)
    if not (is_own_variable or isinstance(kernel, cst.Attribute)):
        raise CannotRewrite(
            "there is no kernel to add to; return the client, and have callers use it"
        )
    if values.enclosing(call, cst.For, cst.While) and not _is_beside(values, origin, call):
        raise CannotRewrite(
            "there is no kernel to add to; keep these clients in a dict by their id"
        )
    if service in reach.main_services(values, contents):
        holder = editor.new_code(kernel)
    elif service.holder == dotted_name_of(service.expression):
        return DROP
    else:
        holder = service.holder
    return editor.make_assignment(holder, editor.new_code(service.expression), call)


def _is_beside(values: Values, one: cst.CSTNode | None, other: cst.CSTNode) -> bool:
    """Check whether two nodes are directly in the same loop."""
    loops = [values.enclosing(node, cst.For, cst.While) for node in (one, other) if node]
    return len(loops) == 2 and loops[0] is loops[1]


def _alias_of(editor: Editor, kernel: cst.CSTNode) -> str | None:
    """Return the variable that holds a kernel's only service, if it can stand for the kernel's."""
    values = editor.values
    origin = origin_call(values, kernel)
    if not (isinstance(kernel, cst.Name) and origin and values.of(kernel).kind == "kernel"):
        return None
    target, services = values.target_of(origin), kernels_of(editor.app).contents_of(origin).services
    if values.bindings(kernel.value, kernel) != [target] or len(services) != 1 or origin.args:
        return None
    service = services[0].expression
    if not isinstance(service, cst.Name) or (editor.source, kernel.value) in values.taken_by_others:
        return None
    is_fixed = len(values.bindings(service.value, service)) == 1
    return (
        service.value if is_fixed and values.scope_of(service) is values.scope_of(origin) else None
    )


def _rewrite_lookup(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `kernel.get_service(...)` into the client."""
    if editor.values.method(call, "kernel") != "get_service":
        return None
    given = find_argument(call, 0, "service_id")
    kernels_of(editor.app).decisions.consume(*call.args)
    service_id = editor.values.constant(given) if given else ""
    return reach.client_code(editor, receiver_of(call), service_id)


def _rename_kernel(editor: Editor, name: cst.Name) -> cst.CSTNode | None:
    """Rename the identifier `kernel` wherever it is the app's own."""
    values = editor.values
    if values.is_a_variable(name) and (alias := _alias_of(editor, name)):
        return name.with_changes(value=alias)
    new = with_kernel_renamed(name.value, kernels_of(editor.app).client_name)
    if new == name.value:
        return None
    match values.parent[name]:
        case cst.Arg(keyword=keyword) as arg if keyword is name:
            call = values.parent[arg]
            is_own = values.of(getattr(call, "func", None)).kind in ("def", "class")
        case cst.Attribute(attr=attribute) as member if attribute is name:
            is_assigned = any(map(values.is_binding, values.attributes[name.value]))
            is_own = is_assigned or values.of(member).kind == "kernel"
        case _:
            is_own = values.of(name).kind not in ("module", "foreign", "sdk")
    return name.with_changes(value=new) if is_own else None


def _rename_imported_kernel(editor: Editor, node: cst.Import | cst.ImportFrom) -> cst.CSTNode:
    """Rename a `kernel` that is taken from one of the app's modules, and leave other imports."""
    if not isinstance(node, cst.ImportFrom) or isinstance(node.names, cst.ImportStar):
        return node
    if editor.values.module_of(node).kind != "module":
        return node
    names = [editor.rewrite_children(alias) for alias in node.names]
    return node if names == [*node.names] else node.with_changes(names=names)


def _members_passed_to(editor: Editor, function: object) -> list[Member]:
    passed = kernels_of(editor.app).decisions.passed
    members = (member for receiver, member in passed if receiver is function)
    return sorted(members, key=lambda member: editor.values.order[member.expression])


def _add_parameters(editor: Editor, parameters: cst.Parameters) -> cst.CSTNode | None:
    """Give a function a parameter for each member that it used to look up in its kernel."""
    values = editor.values
    function = values.parent[parameters]
    members = _members_passed_to(editor, function)
    if not (members and isinstance(function, cst.FunctionDef)):
        return None
    kernel = reach.kernel_parameter(values, function)
    new = editor.rewrite_children(parameters)
    added = [
        cst.Param(
            cst.Name(reach.parameter_for(values, function, member)),
            _annotation_for(editor, member) if kernel.annotation else None,
        )
        for member in members
    ]
    position = parameters.params.index(kernel) + 1
    return new.with_changes(params=[*new.params[:position], *added, *new.params[position:]])


def _annotation_for(editor: Editor, member: Member) -> cst.Annotation | None:
    """Return the annotation for a member's class, or None if that cannot be imported here."""
    if member.definition is None:
        return None
    if editor.values.source[member.definition] is editor.source:
        # The class may be defined further down.
        return cst.Annotation(cst.SimpleString(py.literal(member.definition.name.value)))
    try:
        return cst.Annotation(
            cst.Name(reach.imported(editor, member.definition, member.definition.name.value))
        )
    except CannotRewrite:
        return None


def _pass_members(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Hand a function the members that `_add_parameters` gives it parameters for."""
    values = editor.values
    passed = kernels_of(editor.app).decisions.passed
    function = next((each for each, _ in passed if call in values.callers(each)), None)
    kernel = reach.kernel_argument(values, function, call) if function else None
    if function is None or kernel is None:
        return None
    new = editor.rewrite(call)
    position = next(index for index, arg in enumerate(call.args) if arg.value is kernel)
    for member in _members_passed_to(editor, function):
        code = reach.member_code(editor, member, kernel)
        if call.args[position].keyword:
            new = editor.with_keyword(new, reach.parameter_for(values, function, member), code)
        else:
            position += 1
            args = [*new.args[:position], cst.Arg(cst.parse_expression(code)), *new.args[position:]]
            new = new.with_changes(args=args)
    return new


RULES = [
    (cst.Call, _pass_members),
    (cst.Call, _rewrite_service),
    (cst.Call, _rewrite_kernel),
    (cst.Call, _rewrite_lookup),
    (cst.Assign, _rewrite_kernel_assignment),
    (cst.AnnAssign, _rewrite_kernel_assignment),
    (cst.Expr, _rewrite_addition),
    (cst.Name, _rename_kernel),
    (cst.Import, _rename_imported_kernel),
    (cst.ImportFrom, _rename_imported_kernel),
    (cst.Parameters, _add_parameters),
]
