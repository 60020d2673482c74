"""Functions that took text or a context

Each entry that the body reads becomes a typed parameter, with its description and default, and the
text parameter is called `input`. A body that does more with its context gets `arguments` in its
place.
"""

from dataclasses import dataclass
from typing import Any

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting import kinds
from plandiff.porting.editor import PORT_AGAIN, CannotRewrite, Editor
from plandiff.porting.rewrites.failures import failing_statement
from plandiff.porting.rewrites.variables import EntryAccess, find_access
from plandiff.porting.trees import DROP, dotted_name_of, find_argument, walk, without_items
from plandiff.worker.wire import INJECTED_PARAMETERS

_FUNCTION_DECORATORS = ("sk_function", "kernel_function")


@dataclass
class _Entry:
    """An _Entry describes an entry of a context, which is to become a parameter.

    Both fields hold code. A `default` of "None" makes the parameter optional, and None required.
    """

    description: str | None = None
    default: str | None = None

    def parameter_code(self, editor: Editor, name: str, passed_types: set[type]) -> str:
        """Return the code of the parameter, with its annotation and any default.

        A context held values of any type, whereas the modern SDK converts an argument to the
        annotated type. So the annotation is `Any` unless all values have one simple type.
        """
        has_text_default = self.default not in (None, "None")
        types = passed_types | {str} if has_text_default or not passed_types else passed_types
        if len(types) == 1 and types <= {str, int, float, bool}:
            annotation = next(iter(types)).__name__
            if self.default == "None":
                annotation += " | None"
        else:
            annotation = editor.import_name("typing.Any")
        if self.description:
            annotated = editor.import_name("typing.Annotated")
            annotation = f"{annotated}[{annotation}, {self.description}]"
        if self.default:
            return f"{name}: {annotation} = {self.default}"
        return f"{name}: {annotation}"


def _has_old_decorator(editor: Editor, function: cst.FunctionDef) -> bool:
    """Check whether a function has the SDK's decorator from a place that the modern SDK lacks."""
    decorators = (editor.values.of(getattr(d.decorator, "func", None)) for d in function.decorators)
    return any(
        decorator.leaf in _FUNCTION_DECORATORS and not editor.app.modern_sdk.has(decorator.name)
        for decorator in decorators
    )


def _rewrite_function(editor: Editor, function: cst.FunctionDef) -> cst.FunctionDef | None:
    """Rewrite a plugin function that took text or a context, so that it takes typed parameters.

    Raise CannotRewrite if the signature or the body cannot be changed safely.
    """
    if not (editor.api.has_context and _has_old_decorator(editor, function)):
        return None
    self_param, text_param, context_param = _split_parameters(editor, function)
    entries: dict[str, _Entry] = {}
    decorators = []
    for old_decorator in function.decorators:
        if new_decorator := _rewrite_decorator(editor, old_decorator, entries):
            decorators.append(new_decorator)

    overrides: dict[cst.CSTNode, cst.CSTNode | str] = {}
    read_names: set[str] = set()
    needs_arguments = False
    if text_param:
        read_names.add("input")
        overrides |= dict.fromkeys(editor.values.uses(text_param.name), "input")
    if context_param:
        needs_arguments = _replace_context_uses(
            editor, context_param, entries, read_names, overrides
        )
    if "input" in read_names:
        # `input` becomes the first entry, and keeps anything that was declared for it.
        entries = {"input": _Entry()} | entries
    # An entry that the body never reads is kept for the model, but must not be required.
    for name in entries.keys() - read_names:
        entries[name].default = entries[name].default or "None"

    text_name = text_param.name.value if text_param else ""
    new_names = read_names | {"arguments"} if needs_arguments else read_names
    _check_parameters_possible(editor, entries)
    _check_body_and_rename_text(editor, function, new_names, text_name)
    _check_callers(editor, function, text_name)

    params = _make_parameters(editor, function, entries, needs_arguments)
    editor.overrides |= overrides
    if self_param:
        params.insert(0, self_param)
    returns_context = editor.values.declared(function.returns).kind == "variables"
    return function.with_changes(
        decorators=decorators,
        params=cst.Parameters([_without_layout(param) for param in params]),
        whitespace_before_params=cst.SimpleWhitespace(""),
        returns=cst.Annotation(cst.Name("str")) if returns_context else function.returns,
        body=editor.rewrite(function.body),
    )


def _make_parameters(
    editor: Editor, function: cst.FunctionDef, entries: dict[str, _Entry], needs_arguments: bool
) -> list[cst.Param]:
    """Return the new parameters: required entries, then any `arguments`, then optional ones."""
    required = [name for name, entry in entries.items() if entry.default is None]
    optional = [name for name, entry in entries.items() if entry.default is not None]
    parameters = [
        entries[name].parameter_code(editor, name, _captured_types(editor, function, name))
        for name in (*required, *optional)
    ]
    if needs_arguments:
        arguments_class = editor.import_from_sdk("KernelArguments")
        annotated = editor.import_name("typing.Annotated")
        hidden_from_model = '{"include_in_function_choices": False}'
        parameters.insert(
            len(required), f"arguments: {annotated}[{arguments_class}, {hidden_from_model}]"
        )
    parsed: Any = cst.parse_statement(f"def _({', '.join(parameters)}): ...")
    return [*parsed.params.params]


def _without_layout(param: cst.Param) -> cst.Param:
    """Return a parameter without its comma and trailing space, so that it is laid out afresh."""
    return param.with_changes(
        comma=cst.MaybeSentinel.DEFAULT, whitespace_after_param=cst.SimpleWhitespace("")
    )


def _split_parameters(
    editor: Editor, function: cst.FunctionDef
) -> tuple[cst.Param | None, cst.Param | None, cst.Param | None]:
    """Return an old function's `self`, its text parameter and its context, each None if absent.

    Raise CannotRewrite if the function has other parameters, assigns to its context, or takes a
    context and is also called directly.
    """
    values, signature = editor.values, function.params
    params = [*signature.params]
    self_param = params.pop(0) if params and values.of(params[0].name).kind == "instance" else None
    contexts = [p for p in params if values.declared(p.annotation).name in kinds.CONTEXTS]
    texts = [p for p in params if p not in contexts]
    has_special_parameters = (
        signature.kwonly_params
        or signature.posonly_params
        or signature.star_kwarg
        or isinstance(signature.star_arg, cst.Param)
    )
    if len(texts) > 1 or len(contexts) > 1 or has_special_parameters:
        raise CannotRewrite(
            "this function takes more than a text and a context; "
            "give it a typed parameter for each argument that it takes"
        )
    text_param = texts[0] if texts else None
    context_param = contexts[0] if contexts else None
    if context_param and len(values.bindings(context_param.name.value, context_param.name)) > 1:
        raise CannotRewrite(
            "this function assigns to its context parameter; "
            "give it a typed parameter for each entry that it reads"
        )
    if context_param and values.callers(function):
        raise CannotRewrite(
            "this function is also called directly; "
            "give it typed parameters in place of its context, and change those calls"
        )
    return self_param, text_param, context_param


def _rewrite_decorator(
    editor: Editor, decorator: cst.Decorator, entries: dict[str, _Entry]
) -> cst.Decorator | None:
    """Return the modern form of a decorator, and add any entry that it declares to `entries`.

    Return None for a decorator that only declares an entry, and raise CannotRewrite if that
    entry's name is not a literal. A decorator that is not the SDK's is returned unchanged.
    """
    call = decorator.decorator
    if not isinstance(call, cst.Call):
        return decorator
    decorator_name = editor.values.of(call.func).leaf
    if not decorator_name.startswith(_FUNCTION_DECORATORS):
        return decorator
    bound = editor.bind_arguments(call, "", allow_unknown=True)

    def code_for(keyword: str) -> str | None:
        """Return the code of an argument of the decorator, or None if it is absent or empty."""
        is_given = keyword in bound and editor.values.constant(bound[keyword]) != ""
        return editor.new_code(bound[keyword]) if is_given else None

    if decorator_name.endswith("context_parameter"):
        name = editor.values.constant(bound.get("name"))
        if name is None:
            raise CannotRewrite(
                "the name of a context parameter is not a literal; "
                "give this function a typed parameter for each entry that it declares"
            )
        entries[name.lower()] = _Entry(code_for("description"), code_for("default_value"))
        return None
    args = [*call.args]
    if input_args := [
        arg for arg in args if arg.keyword and arg.keyword.value.startswith("input_")
    ]:
        entries["input"] = _Entry(code_for("input_description"), code_for("input_default_value"))
        args = without_items(args, *input_args)
    modern_name = cst.Name(editor.import_from_sdk("kernel_function"))
    return decorator.with_changes(decorator=call.with_changes(func=modern_name, args=args))


def _replace_context_uses(
    editor: Editor,
    context: cst.Param,
    entries: dict[str, _Entry],
    read_names: set[str],
    overrides: dict[cst.CSTNode, cst.CSTNode | str],
) -> bool:
    """Put a replacement for each use of the context into `overrides`.

    A plain read of an entry becomes a parameter, which is added to `entries` and `read_names`.
    Any other use becomes a use of `arguments`. Return whether the body needs `arguments`.
    """
    accesses = {use: find_access(editor, use) for use in editor.values.uses(context.name)}
    # The key None stands for a write under a computed name, which may change any entry.
    written = {access.key for access in accesses.values() if access and access.operation == "write"}
    needs_arguments = False
    failures = filter(None, (failing_statement(editor.values, use) for use in accesses))
    # A `raise` takes the place of each `fail`, and of the `return` after it.
    dropped = [editor.values.next_statement(statement) for statement in failures]
    for use, access in accesses.items():
        is_failing = failing_statement(editor.values, use)
        if is_failing or editor.values.enclosing(use, cst.Return) in dropped:
            continue
        if type(editor.values.parent[use]) is cst.Return:
            access = EntryAccess(use, "read", "input")
        if access and access.key and access.operation != "write":
            name = access.key
            if access.operation == "read" and _may_be_missing(editor, use, name):
                # The body reads the entry from `arguments`, where it can be missing. It becomes a
                # parameter as well, because otherwise no model could pass it.
                entries.setdefault(name, _Entry())
            elif _can_be_a_parameter(name) and written.isdisjoint({name, None}):
                entry = entries.setdefault(name, _Entry())
                overrides[access.node] = _read_from_parameter(
                    editor, access, name, entry, name in read_names
                )
                read_names.add(name)
                continue
        is_used_as_text = access is not None and access.node is use
        overrides[use] = 'arguments["input"]' if is_used_as_text else "arguments"
        needs_arguments = True
    return needs_arguments


def _may_be_missing(editor: Editor, use: cst.CSTNode, name: str) -> bool:
    """Check whether an entry other than `input` is read in a `try`, which may expect a KeyError."""
    block = editor.values.enclosing(use, cst.Try, cst.FunctionDef)
    return (
        name != "input" and isinstance(block, cst.Try) and editor.values.is_inside(use, block.body)
    )


def _captured_types(editor: Editor, function: cst.FunctionDef, entry_name: str) -> set[type]:
    """Return the types of the values, other than None, that captured plans pass for an entry."""
    calls = (d.decorator for d in function.decorators if isinstance(d.decorator, cst.Call))
    decorator = next(c for c in calls if editor.values.of(c.func).leaf in _FUNCTION_DECORATORS)
    function_name = (
        editor.values.constant(find_argument(decorator, 0, "name")) or function.name.value
    )
    types: set[type] = set()
    for captured in editor.app.captured_plans:
        for step in captured.plan.steps:
            if step.function.lower().endswith(f"-{function_name.lower()}"):
                for key, value in (step.values | step.arguments).items():
                    if key.lower() == entry_name and value is not None:
                        types.add(type(value))
    return types


def _read_from_parameter(
    editor: Editor, access: EntryAccess, name: str, entry: _Entry, is_read_already: bool
) -> str:
    """Return the code that replaces a read of an entry which is now the parameter `name`.

    If the first read is a `get`, this also sets the entry's missing default: to the fallback if
    that is a string literal, and otherwise to None. Where the default is None, the code returned
    applies the fallback.
    """
    if access.operation == "read" or name == "input":
        return name
    values, fallback = editor.values, access.operand
    fallback_code = editor.new_code(fallback) if fallback else "None"
    is_written_here = fallback is None or values.of(fallback).origin is fallback
    is_text_or_none = fallback_code == "None" or values.constant(fallback) is not None
    if entry.default is None and not is_read_already:
        entry.default = fallback_code if is_written_here and is_text_or_none else "None"
    if entry.default == "None" and fallback_code != "None":
        return f"{fallback_code} if {name} is None else {name}"
    return name


def _can_be_a_parameter(name: str) -> bool:
    """Check whether a name is a valid parameter name that neither the SDK nor Python fills in."""
    return py.is_keyword_argument(name) and name not in (*INJECTED_PARAMETERS, "self")


def _check_parameters_possible(editor: Editor, entries: dict[str, _Entry]) -> None:
    """Raise CannotRewrite if an entry cannot be a parameter, or the file postpones annotations."""
    for name in entries:
        if not _can_be_a_parameter(name):
            raise CannotRewrite(
                f"`{name}` cannot be a parameter; rename it here and where it is passed"
            )
    if any(
        dotted_name_of(alias.name) == "annotations"
        for alias in editor.values.imports[editor.source]
    ):
        raise CannotRewrite(
            "the modern SDK misreads postponed annotations; "
            f"remove `from __future__ import annotations`, {PORT_AGAIN}"
        )


def _check_body_and_rename_text(
    editor: Editor, function: cst.FunctionDef, new_names: set[str], text_name: str
) -> None:
    """Raise CannotRewrite if the body uses a new parameter's name for something else.

    On the way, each assignment to the old text parameter, `text_name`, is renamed to `input`.
    """
    values = editor.values
    for node in walk(function.body):
        if type(node) is not cst.Name or not values.is_a_variable(node):
            continue
        name = node.value
        if name == text_name:
            if name != "input" and values.is_binding(node):
                editor.overrides[node] = "input"
        elif name in new_names:
            # `count = context["count"]` may go on hiding the parameter, but nothing else may.
            bindings = values.bindings_in(function, name)
            if not bindings or not _is_assigned_after_last_read(editor, bindings[0], name):
                raise CannotRewrite(
                    f"`{name}` is both an entry and a variable here; rename the variable"
                )


def _check_callers(editor: Editor, function: cst.FunctionDef, text_name: str) -> None:
    """Raise CannotRewrite if the text parameter is to be renamed, and a caller uses keywords."""
    if text_name in ("", "input"):
        return
    for call in editor.values.callers(function):
        if any(arg.keyword for arg in call.args):
            raise CannotRewrite(
                f"rename the parameter `{text_name}` to `input`, "
                "here and where it is passed by name"
            )


def _is_assigned_after_last_read(editor: Editor, binding: cst.Name, name: str) -> bool:
    """Check whether the entry `name` is used only before or in the line that assigns `binding`.

    After that line, the variable of the same name may hold something other than the entry.
    """
    values, function = editor.values, editor.values.scope_of(binding)
    assert isinstance(function, cst.FunctionDef)
    contexts = [p.name for p in function.params.params if values.of(p.name).kind == "variables"]
    accesses = (find_access(editor, use) for context in contexts for use in values.uses(context))
    reads = [access.node for access in accesses if access and access.key == name]
    line = values.enclosing(binding, cst.SimpleStatementLine)
    if line is None:
        return False
    return all(
        values.order[read] < values.order[binding] or values.is_inside(read, line) for read in reads
    )


def _drop_self_assignment(editor: Editor, statement: cst.Assign) -> cst.CSTNode | None:
    """Return DROP for `count = context["count"]`, which would become `count = count`."""
    if len(statement.targets) > 1:
        return None
    new_value = editor.overrides.get(statement.value)
    return DROP if new_value == dotted_name_of(statement.targets[0].target) else None


def _drop_pydantic_field_base(editor: Editor, class_def: cst.ClassDef) -> cst.ClassDef | None:
    """Remove the base class PydanticField, which only let the old SDK's models hold a class."""
    removed = [b for b in class_def.bases if editor.values.of(b.value).leaf == "PydanticField"]
    if not removed:
        return None
    without_base = class_def.with_changes(
        bases=without_items(class_def.bases, *removed),
        lpar=cst.MaybeSentinel.DEFAULT,
        rpar=cst.MaybeSentinel.DEFAULT,
    )
    return editor.rewrite_children(without_base)


RULES = [
    (cst.ClassDef, _drop_pydantic_field_base),
    (cst.FunctionDef, _rewrite_function),
    (cst.Assign, _drop_self_assignment),
]
