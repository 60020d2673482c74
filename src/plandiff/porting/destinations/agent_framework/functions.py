"""Calls of functions, and flows

`kernel.invoke` becomes a plain call of the method or of the prompt's function, with the arguments
that it takes, converted as the SDK did. The result is the value itself. A flow is ported like any
other code, and the module of function calling is replaced by one that is given its tools.
"""

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.destinations.agent_framework import offers, options, prompts, reach, tools
from plandiff.porting.destinations.agent_framework.kernels import Function, Method, kernels_of
from plandiff.porting.destinations.agent_framework.objects import (
    MESSAGE,
    is_planner_call,
    list_code,
    origin_call,
    receiver_of,
    with_member,
)
from plandiff.porting.destinations.agent_framework.prompt_sources import Prompt, prompt_made_by
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import (
    dotted_name_of,
    find_argument,
    keyword_argument,
    subscript_key,
    walk,
    without_keywords,
)
from plandiff.porting.values import Values

_INVOCATIONS = ("invoke", "invoke_stream")
_ONE_OFF_CALLS = ("invoke_prompt", "invoke_prompt_stream")
# These keywords are for the SDK's call itself, and reach no function.
_OWN_KEYWORDS = (
    *("function", "arguments", "function_name", "plugin_name", "kernel", "settings"),
    *("prompt", "prompt_template_config", "template_format"),
)
_CONVERTED_TYPES = ("str", "int", "float", "bool")
_CALL_IT = "it is unclear which function this is; call the method or the prompt's function directly"


class _Arguments:
    """_Arguments holds what one invocation passes: by keyword, or in KernelArguments."""

    def __init__(self, editor: Editor, call: cst.Call, given: cst.BaseExpression | None) -> None:
        values = editor.values
        self._editor, self._mapping = editor, given
        self._constructor = origin_call(values, given)
        is_inline = given is not None and given is self._constructor
        if is_inline and values.of(given).kind == "arguments":
            self._mapping = None
        args = [*(getattr(given, "args", ()) if self._mapping is None else ()), *call.args]
        if any(arg.star for arg in args) or (self._mapping and not reach.is_named(self._mapping)):
            raise CannotRewrite("call the function directly, with just the arguments that it takes")
        named = {dotted_name_of(arg.keyword): arg.value for arg in args if arg.keyword}
        self.keywords = {name: node for name, node in named.items() if name not in _OWN_KEYWORDS}
        self.settings = named.get("settings") or options.settings_in(values, given)
        if self.settings and not values.is_in_reach(self.settings, call):
            raise CannotRewrite(
                "call the function directly, and pass it these settings as `options`"
            )
        self._taken: set[str] = set()

    def values_of(self, name: str) -> list[cst.BaseExpression]:
        """Return each expression that the code is seen to pass under a name."""
        values = self._editor.values
        if name in self.keywords:
            return [self.keywords[name]]
        made_with = keyword_argument(self._constructor, name) if self._constructor else None
        found = [made_with] if made_with else []
        for target in values.item_targets if self._constructor else ():
            is_entry = values.of(target.value).origin is self._constructor
            statement = values.enclosing(target, cst.Assign)
            if is_entry and statement and values.constant(subscript_key(target)) in (name, None):
                found.append(statement.value)
        return found

    def code_for(self, name: str, default: str | None) -> str | None:
        """Return the code of an argument, or None if it is not passed.

        `default` is the code of the value to use if an entry turns out to be missing.
        """
        editor = self._editor
        self._taken.add(name)
        if name in self.keywords:
            return editor.new_argument_code(self.keywords[name])
        if self._mapping is None or not (self.values_of(name) or self._is_open()):
            return None
        kernels_of(editor.app).decisions.reuse(self._mapping)
        mapping, key = editor.new_code(self._mapping), py.literal(name)
        is_certain = self._constructor and keyword_argument(self._constructor, name)
        return (
            f"{mapping}[{key}]" if is_certain or not default else f"{mapping}.get({key}, {default})"
        )

    def _is_open(self) -> bool:
        """Check whether the mapping may have entries that the code does not show."""
        values, constructor = self._editor.values, self._constructor
        if constructor is None or any(arg.star for arg in constructor.args):
            return True
        changes = values.calls_of("arguments", "update", "setdefault")
        is_changed = any(values.of(receiver_of(call)).origin is constructor for call in changes)
        return is_changed or values.of(constructor).kind != "arguments"

    def drop_the_rest(self) -> None:
        """Do without what the function did not take. Raise CannotRewrite if that has effects."""
        decisions = kernels_of(self._editor.app).decisions
        decisions.consume(self._mapping)
        for name, node in self.keywords.items():
            if name not in self._taken and not _has_no_effect(node):
                raise CannotRewrite(
                    f"the function takes no `{name}`; call it directly without that"
                )
        mapping = self._mapping
        uses = self._editor.values.uses(mapping) if isinstance(mapping, cst.Name) else []
        if self.keywords and len(uses) > 1:
            raise CannotRewrite(
                "the SDK also put these keywords into the shared arguments; call the function "
                "directly, and set the entries that later calls need"
            )


def _has_no_effect(node: cst.CSTNode) -> bool:
    calls = (inner for inner in walk(node) if isinstance(inner, cst.Call | cst.Await))
    return all(dotted_name_of(getattr(call, "func", None)) == "str" for call in calls)


def invoked_function(editor: Editor, call: cst.Call) -> Function | None:
    """Return the function that a call of `invoke` runs, or None if that is not certain."""
    values, kernels = editor.values, kernels_of(editor.app)
    if values.method(call, "function"):
        return kernels.function_meant_by(receiver_of(call))
    if given := find_argument(call, 0, "function"):
        return kernels.function_meant_by(given)
    names = keyword_argument(call, "plugin_name"), keyword_argument(call, "function_name")
    return kernels.function_named(receiver_of(call), *names)


def gives_text(editor: Editor, result: cst.CSTNode) -> bool:
    """Check whether the value of a function's result is sure to be a string."""
    values = editor.values
    call = origin_call(values, result)
    if call and (is_planner_call(values, call) or values.method(call, "kernel") in _ONE_OFF_CALLS):
        return True
    functions = [invoked_function(editor, call)] if call else kernels_of(editor.app).functions()
    return all(
        isinstance(each, Prompt) or (each and tools.type_name(each.definition.returns) == "str")
        for each in functions
    )


def _rewrite_awaited(editor: Editor, node: cst.Await) -> cst.CSTNode | None:
    """Rewrite an awaited call of a synchronous function, or of a one-off prompt."""
    values, call = editor.values, node.expression
    if not isinstance(call, cst.Call):
        return None
    if values.method(call, "kernel") == "invoke_prompt":
        asking = cst.parse_expression(f"await {_one_off_code(editor, call)}")
        return with_member(editor, asking, ".messages[-1].text")
    if values.method(call, "kernel", "function") != "invoke":
        return None
    function = invoked_function(editor, call)
    if isinstance(function, Method) and not tools.is_async_now(editor, function.definition):
        return cst.parse_expression(_invocation_code(editor, call))
    return None


def _rewrite_invocation(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a call of `invoke` or its kin, where it gives a coroutine or a stream."""
    values = editor.values
    method = values.method(call, "kernel", "function")
    if method == "invoke_prompt_stream":
        return _one_off_code(editor, call, stream="True")
    if method not in _INVOCATIONS:
        return None
    function = invoked_function(editor, call)
    if isinstance(function, Method):
        if method != "invoke":
            raise CannotRewrite("a tool cannot stream; call the method directly")
        if not isinstance(values.parent[call], cst.Await):
            kernels_of(editor.app).decisions.awaited.add(function)
        if not tools.is_async_now(editor, function.definition):
            raise CannotRewrite("call the method directly; it is no coroutine")
    return _invocation_code(editor, call)


def _invocation_code(editor: Editor, call: cst.Call) -> str:
    """Return the code that calls a kernel function directly."""
    values, decisions = editor.values, kernels_of(editor.app).decisions
    function = invoked_function(editor, call)
    holder: cst.BaseExpression | None
    if values.method(call, "function"):
        holder, kernel = receiver_of(call), find_argument(call, 0, "kernel")
    else:
        holder, kernel = find_argument(call, 0, "function"), receiver_of(call)
    if function is None or kernel is None:
        raise CannotRewrite(_CALL_IT)
    _check_filters(editor, kernel)
    arguments = _Arguments(editor, call, find_argument(call, 1, "arguments"))
    is_stream = values.method(call, "kernel", "function") == "invoke_stream"
    if isinstance(function, Method):
        decisions.consume(kernel, arguments.settings)
        callee = (
            "" if prompts.is_kept(values, holder) else offers.method_code(editor, function, kernel)
        )
        positional, keywords = [], _method_keywords(editor, function, arguments)
    else:
        decisions.reuse(kernel)
        client, request = _request_of(editor, function, arguments, kernel, call)
        if request:
            decisions.configured.add(function)
        positional, keywords = [client], _variables(editor, function, arguments) | request
        callee = prompts.function_code(editor, function, is_stream=is_stream)
    if holder and prompts.is_kept(values, holder) and not is_stream:
        callee = editor.code_of(editor.rewrite_children(holder))
    elif holder:
        prompts.define_prompts_in(editor, holder)
    arguments.drop_the_rest()
    return editor.format_call(callee, *positional, **keywords)


def _check_filters(editor: Editor, kernel: cst.BaseExpression) -> None:
    """Raise CannotRewrite if a filter of the kernel's ran around the app's own calls."""
    for each in kernels_of(editor.app).contents_of(kernel).filters:
        if each.type != offers.OUTER_FILTER:
            raise CannotRewrite(
                "middleware runs only around the model's calls of tools; call the function "
                f"directly, and do here what `{each.definition.name.value}` did around it"
            )


def _method_keywords(editor: Editor, method: Method, arguments: _Arguments) -> dict[str, str]:
    """Return the code of each argument for a method, converted to the type of its parameter."""
    keywords = {}
    for parameter in tools.parameters_of(method.definition):
        name, default = parameter.name.value, parameter.default
        is_literal = isinstance(default, cst.BaseString | cst.BaseNumber | None)
        is_none = dotted_name_of(default) == "None"
        default_code = editor.code_of(default) if default and (is_literal or is_none) else None
        code = arguments.code_for(name, default_code)
        if code is None and default is None:
            raise CannotRewrite(f"call the method directly, and pass the `{name}` that it needs")
        if code is None:
            continue
        if default and not default_code and name not in arguments.keywords:
            raise CannotRewrite(f"call the method directly, with `{name}` only if it is given")
        kind = tools.type_name(parameter.annotation)
        named = (editor.values.of(node) for node in walk(parameter.annotation or parameter.name))
        given = arguments.values_of(name)
        is_own_class = any(value.kind == "class" for value in named)
        if is_own_class and not all(editor.values.of(node).kind == "instance" for node in given):
            raise CannotRewrite(f"call the method directly, and make its `{name}` yourself")
        keywords[name] = code if is_none else _converted(editor, code, kind, given)
    return keywords


def _converted(editor: Editor, code: str, kind: str, given: list[cst.BaseExpression]) -> str:
    """Return the code of an argument inside a conversion to `kind`, unless it has that type."""
    if kind not in _CONVERTED_TYPES or (given and all(_type_of(editor, n) == kind for n in given)):
        return code
    text = editor.values.constant(given[0]) if len(given) == 1 else None
    is_literal = text is not None and code == editor.code_of(given[0])
    return (
        str(int(text))
        if text and is_literal and kind == "int" and text.isdecimal()
        else f"{kind}({code})"
    )


def _type_of(editor: Editor, node: cst.BaseExpression) -> str:
    """Return the built-in type that an expression evidently has, or else ""."""
    values = editor.values
    node = values.assigned_expression(node)
    match node:
        case cst.BaseString():
            return "str"
        case cst.Integer():
            return "int"
        case cst.Float():
            return "float"
        case cst.Name("True" | "False"):
            return "bool"
        case cst.Call(cst.Name("input")):
            return "str"
        case cst.Call(cst.Name(name)) if name in _CONVERTED_TYPES:
            return name
        case cst.BooleanOperation(left, _, right) if _type_of(editor, left) == _type_of(
            editor, right
        ):
            return _type_of(editor, left)
        case cst.Name() if len(bindings := values.bindings(node.value, node)) == 1:
            if isinstance(parameter := values.parent[bindings[0]], cst.Param):
                return tools.type_name(parameter.annotation)
    return "str" if values.of(node).kind == "text" else ""


def _variables(editor: Editor, prompt: Prompt, arguments: _Arguments) -> dict[str, str]:
    """Return the code of each argument for a prompt's function, by the name of its parameter."""
    decisions, keywords = kernels_of(editor.app).decisions, {}
    histories = _histories(editor.values, prompt, arguments)
    decisions.histories.update((prompt, variable) for variable in histories)
    for variable in prompt.template.variables:
        default = "()" if variable in histories else prompt.defaults.get(variable, '""')
        code, given = arguments.code_for(variable, default), arguments.values_of(variable)
        if code is None:
            decisions.omitted.add((prompt, variable))
        elif variable in histories or not any(
            _type_of(editor, n) not in ("", "str") for n in given
        ):
            keywords[prompts.parameter_for(variable)] = code
        else:
            keywords[prompts.parameter_for(variable)] = f"str({code})"
    return keywords


def _histories(values: Values, prompt: Prompt, arguments: _Arguments) -> set[str]:
    """Return the variables of a prompt that an invocation gives a history."""
    return {
        variable
        for variable in prompt.template.variables
        if any(values.of(node).kind == "history" for node in arguments.values_of(variable))
    }


def _request_of(
    editor: Editor, prompt: Prompt, arguments: _Arguments, kernel: cst.BaseExpression, at: cst.Call
) -> tuple[str, dict[str, str]]:
    """Return the code of a prompt's client, and of a call's options and middleware."""
    values = editor.values
    node = arguments.settings or prompt.settings
    settings = options.settings_of(values, node)
    client = reach.client_code(
        editor, kernel, next(iter(prompt.settings_data), settings.service_id)
    )
    behavior = settings.given.get(options.BEHAVIOR)
    offer = offers.offer_of(editor, behavior, kernel, at) if behavior else offers.Offer()
    if arguments.settings is None and prompts.has_own_options(editor, prompt):
        if not offer.tools:
            return client, {}
        passed = options.dict_code(prompts.own_options(editor, prompt) | {"tools": offer.tools})
    elif node and values.is_in_reach(node, at):
        passed = options.passed_options(editor, node, offer.tools) or "{}"
    else:
        raise CannotRewrite(
            "call the prompt's function directly, and pass its settings as `options`"
        )
    return client, {"options": passed} | ({"middleware": offer.middleware} if offer.tools else {})


def _one_off_code(editor: Editor, call: cst.Call, **keywords: str) -> str:
    """Return the code that sends a prompt which is given at the call itself."""
    values, decisions, kernel = editor.values, kernels_of(editor.app).decisions, receiver_of(call)
    _check_filters(editor, kernel)
    prompt = prompt_made_by(values, call)
    arguments = _Arguments(editor, call, find_argument(call, 3, "arguments"))
    is_filled_in = arguments.keywords or find_argument(call, 3, "arguments")
    is_opaque = (
        prompt.fields and not prompt.template.variables and is_filled_in and not arguments.settings
    )
    if is_opaque or not all(values.is_in_reach(field, call) for field in prompt.fields.values()):
        raise CannotRewrite(
            "the template is put together at run time; fill in its variables in Python, and pass "
            '`[Message("user", [text])]` to `client.get_response`'
        )

    def code_of(variable: str) -> str:
        default = prompt.defaults.get(variable, '""')
        return arguments.code_for(variable, default) or default

    histories = _histories(values, prompt, arguments)
    messages = prompts.messages_code(
        editor, prompt, histories, code_of, editor.import_name(MESSAGE)
    )
    client, request = _request_of(editor, prompt, arguments, kernel, call)
    if "options" not in request and (own := prompts.own_options(editor, prompt)):
        request["options"] = options.dict_code(own)
    decisions.consume(
        find_argument(call, 0, "prompt"), keyword_argument(call, "prompt_template_config")
    )
    decisions.reuse(kernel)
    arguments.drop_the_rest()
    return editor.format_call(f"{client}.get_response", messages, **request, **keywords)


def _rewrite_reference(editor: Editor, node: cst.BaseExpression) -> str | None:
    """Rewrite an expression that hands a kernel function on into the Python function."""
    values, kernels = editor.values, kernels_of(editor.app)
    if (
        values.of(node).kind != "function"
        or values.is_binding(node)
        or prompts.is_kept(values, node)
    ):
        return None
    if isinstance(node, cst.Call) and (problem := kernels.problems.get(node)):
        raise CannotRewrite(problem)
    if isinstance(node, cst.Call) and values.of(node.func).kind == "def":
        return None
    function = kernels.function_meant_by(node)
    if function is None:
        raise CannotRewrite(_CALL_IT)
    prompts.define_prompts_in(editor, node)
    if isinstance(function, Prompt):
        return prompts.function_code(editor, function)
    kernel = next((inner for inner in walk(node) if values.of(inner).kind == "kernel"), node)
    return offers.method_code(editor, function, kernel)


def _rewrite_planner_call(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Give the module that has taken a planner's place the tools that it found in the kernel."""
    values = editor.values
    kernel = find_argument(call, 0, "kernel")
    if not is_planner_call(values, call) or kernel is None or keyword_argument(call, "tools"):
        return None
    _check_filters(editor, kernel)
    own = "service_id", "excluded_plugins", "excluded_functions"
    service_id, plugins, functions = (keyword_argument(call, name) for name in own)

    def is_offered(function: Function) -> bool:
        is_excluded = function.plugin_name in offers.names_in(values, plugins)
        return not (is_excluded or function.name in offers.names_in(values, functions))

    offered = list_code(offers.tools_code(editor, kernel, call, is_offered))
    client = reach.client_code(editor, kernel, values.constant(service_id) if service_id else "")
    kernels_of(editor.app).decisions.consume(service_id)
    new = without_keywords(editor.rewrite_children(call), *own)
    first = new.args[0].with_changes(value=cst.parse_expression(client))
    return editor.with_keyword(new.with_changes(args=[first, *new.args[1:]]), "tools", offered)


RULES = [
    (cst.Await, _rewrite_awaited),
    (cst.Call, _rewrite_invocation),
    (cst.Call, _rewrite_planner_call),
    *((node, _rewrite_reference) for node in (cst.Name, cst.Subscript, cst.Call)),
]
