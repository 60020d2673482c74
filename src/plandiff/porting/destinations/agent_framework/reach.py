"""Find code for what a kernel used to hold, at a place that had only the kernel.

A member is reached through a variable that is in scope, or an attribute beside the kernel's.
Failing that, the function that was handed the kernel is handed the member too. The last resort is a
new object, for a class that has no state.
"""

from collections.abc import Sequence

import libcst as cst

from plandiff.porting.destinations.agent_framework.kernels import Contents, Member, kernels_of
from plandiff.porting.destinations.agent_framework.objects import receiver_of
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.modules import importable_name
from plandiff.porting.sources import Source
from plandiff.porting.trees import dotted_name_of, find_argument, keyword_argument, walk
from plandiff.porting.values import Values

_BRANCHES = (cst.If, cst.For, cst.While, cst.Try, cst.Match)


def member_code(editor: Editor, member: Member, kernel: cst.CSTNode) -> str:
    """Return the code for a member where an expression for its kernel stands.

    Raise CannotRewrite if there is no way to it.
    """
    values, decisions = editor.values, kernels_of(editor.app).decisions
    owner, _, name = member.holder.rpartition(".")
    if owner and isinstance(kernel, cst.Attribute):
        decisions.held.add(member)
        return f"{editor.new_code(kernel.value)}.{name}"
    is_visible = values.scope_of(member.call) in values.scopes_around(kernel)
    is_global = isinstance(member.expression, cst.Name) and values.is_in_reach(
        member.expression, kernel
    )
    if (is_visible or is_global) and not owner:
        decisions.held.add(member)
        return name
    if isinstance(kernel, cst.Name) and (function := _function_given(values, kernel)):
        decisions.passed.add((function, member))
        return parameter_for(values, function, member)
    if not owner and values.scope_of(member.call) in _imported_by(values, editor.source):
        decisions.held.add(member)
        return imported(editor, member.call, name)
    if member.definition and has_no_state(values, member):
        return f"{imported(editor, member.definition, member.definition.name.value)}()"
    if isinstance(function_definition := values.of(member.expression).origin, cst.FunctionDef):
        return imported(editor, function_definition, function_definition.name.value)
    raise CannotRewrite(
        f"there is no kernel to look {member.name or 'the service'} up in; pass that object here"
    )


def _function_given(values: Values, kernel: cst.Name) -> cst.FunctionDef | None:
    """Return the function that has a kernel as a required parameter, if its calls are all known."""
    bindings = values.bindings(kernel.value, kernel)
    parameter = values.parent[bindings[0]] if len(bindings) == 1 else None
    if not isinstance(parameter, cst.Param) or parameter.default:
        return None
    function = values.parent[values.parent[parameter]]
    if not isinstance(function, cst.FunctionDef) or parameter not in function.params.params:
        return None
    callees = [call.func for call in values.callers(function)]
    is_only_called = all(use in callees for use in values.uses(function.name))
    return function if callees and is_only_called and not function.decorators else None


def parameter_for(values: Values, function: cst.FunctionDef, member: Member) -> str:
    """Return the name of the parameter under which a function is handed a member."""
    name = member.holder.rpartition(".")[2]
    return f"{name}_plugin" if values.bindings_in(function, name) else name


def kernel_parameter(values: Values, function: cst.FunctionDef) -> cst.Param:
    """Return the parameter by which a function is handed a kernel."""
    return next(p for p in function.params.params if values.of(p.name).kind == "kernel")


def kernel_argument(
    values: Values, function: cst.FunctionDef, call: cst.Call
) -> cst.CSTNode | None:
    """Return the kernel that a call hands to a function."""
    names = [p.name.value for p in function.params.params if p.name.value not in ("self", "cls")]
    name = kernel_parameter(values, function).name.value
    return find_argument(call, names.index(name), name)


def has_no_state(values: Values, member: Member) -> bool:
    """Check whether a member is a new object that any other of its class could stand in for."""
    if member.definition is None or getattr(member.expression, "args", [None]):
        return False
    classes = [*values.ancestry(member.definition)]
    nodes = [node for each in classes for node in walk(each)]
    has_constructor = any(
        isinstance(n, cst.FunctionDef) and n.name.value == "__init__" for n in nodes
    )
    has_fields = any(isinstance(node, cst.Attribute) and values.is_binding(node) for node in nodes)
    has_foreign_base = sum(len(each.bases) for each in classes) >= len(classes)
    return not (has_constructor or has_fields or has_foreign_base)


def _imported_by(values: Values, importer: Source) -> set[Source]:
    """Return the app's modules that a file imports, or imports from."""
    modules = []
    for alias in values.imports[importer]:
        modules.append(values.imported(alias))
        if isinstance(statement := values.parent[alias], cst.ImportFrom):
            modules.append(values.module_of(statement))
    return {module.origin for module in modules if isinstance(module.origin, Source)}


def _reached_from(values: Values, start: Source) -> set[Source]:
    """Return the app's modules that a file imports, directly or through others."""
    reached, waiting = set[Source](), [start]
    while waiting:
        new = _imported_by(values, waiting.pop()) - reached
        reached |= new
        waiting += new
    return reached


def imported(editor: Editor, definition: cst.CSTNode, name: str) -> str:
    """Return the local name for a top-level name of some module, or raise CannotRewrite."""
    values = editor.values
    source = values.source[definition]
    module = importable_name(editor, source.path)
    if values.scope_of(definition) is source and source is editor.source:
        return name
    # A new import must neither run a script nor close a cycle.
    is_safe = source in _imported_by(values, editor.source) or not (
        "__name__" in values.names_in(source) or editor.source in _reached_from(values, source)
    )
    if values.scope_of(definition) is not source or module is None or not is_safe:
        raise CannotRewrite(f"there is no kernel to look `{name}` up in; pass that here")
    return editor.import_name(f"{module}.{name}")


def main_services(values: Values, contents: Contents) -> list[Member]:
    """Return the service that a kernel uses by default, and those in other branches of its `if`."""
    services = contents.services
    first = next((each for each in services if each.name == "default"), None) or services[0]
    return [each for each in services if each is first or _are_alternatives(values, each, first)]


def _are_alternatives(values: Values, one: Member, other: Member) -> bool:
    """Check whether two members are added in different branches of one `if`."""
    for outer in values.above(one.call):
        if isinstance(outer, cst.If) and outer.orelse:
            in_body = [values.is_inside(member.call, outer.body) for member in (one, other)]
            in_else = [values.is_inside(member.call, outer.orelse) for member in (one, other)]
            if any(in_body) and any(in_else):
                return True
    return False


def client_code(editor: Editor, kernel: cst.BaseExpression, service_id: str | None) -> str:
    """Return the code for a kernel's service with an id, which is None if it is not a constant."""
    contents = kernels_of(editor.app).contents_of(kernel)
    if not contents.services:
        raise CannotRewrite(
            "no service is known to be added to this kernel; pass a chat client here"
        )
    main = main_services(editor.values, contents)
    is_main = service_id in ("", "default", *(service.name for service in main))
    if is_main or len(main) == len(contents.services):
        return editor.new_code(kernel)
    for service in contents.services:
        if service.name == service_id:
            return member_code(editor, service, kernel)
    raise CannotRewrite("it is unclear which service answers here; pass that service's client")


def added_before(values: Values, calls: Sequence[cst.Call], at: cst.CSTNode) -> list[bool]:
    """Return for each call that adds to a kernel whether it has run when the node `at` does.

    Raise CannotRewrite if that depends on a condition.
    """
    answers = []
    for call in calls:
        is_same_scope = values.scope_of(call) is values.scope_of(at)
        block = values.enclosing(call, cst.IndentedBlock)
        is_in_a_branch = block and isinstance(values.parent[block], (*_BRANCHES, cst.Else))
        if block and is_in_a_branch and not values.is_inside(at, block):
            is_guarded = isinstance(values.parent[block], cst.Try)
            if not is_guarded and (is_same_scope or not _is_with_its_kernel(values, call, block)):
                raise CannotRewrite(
                    "what the kernel holds depends on a condition; collect the tools in a list, "
                    "and pass that as `tools`"
                )
        is_later = values.order[call] > values.order[at] and not values.is_inside(call, at)
        answers.append(not (is_same_scope and is_later))
    return answers


def _is_with_its_kernel(values: Values, call: cst.Call, block: cst.IndentedBlock) -> bool:
    """Check whether a call adds to a kernel that is made in the same block."""
    kernel = receiver_of(call) if values.method(call, "kernel") else call
    origin = values.of(kernel).origin
    return isinstance(origin, cst.CSTNode) and values.is_inside(origin, block)


def kernel_of_agent(agent: cst.Call) -> cst.BaseExpression:
    """Return the expression by which an agent's constructor reaches what its kernel holds."""
    return keyword_argument(agent, "kernel") or agent


def is_named(node: cst.CSTNode) -> bool:
    """Check whether an expression is a variable or an attribute, which can be read again."""
    return bool(dotted_name_of(node))
