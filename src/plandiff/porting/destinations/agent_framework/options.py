"""Settings and arguments

Execution settings become `OpenAIChatCompletionOptions`, which is a typed dict, and
`KernelArguments` become a plain one. A `FunctionChoiceBehavior` becomes the list of the tools that
it would offer.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.destinations.agent_framework.kernels import kernels_of
from plandiff.porting.destinations.agent_framework.objects import (
    FRAMEWORK,
    origin_call,
    receiver_of,
)
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import DROP, dotted_name_of, find_argument, keyword_argument
from plandiff.porting.values import Values

OPTIONS = f"{FRAMEWORK}.openai.OpenAIChatCompletionOptions"
BEHAVIOR = "function_choice_behavior"
# This maps each setting to its option.
_OPTIONS = {
    **{name: name for name in ("temperature", "top_p", "max_tokens", "stop", "seed", "logit_bias")},
    **{name: name for name in ("frequency_penalty", "presence_penalty", "response_format")},
    **{name: name for name in ("user", "store", "metadata")},
    "ai_model_id": "model",
    "max_completion_tokens": "max_tokens",
    "parallel_tool_calls": "allow_multiple_tool_calls",
}
# These are dealt with where the settings are used, or were overwritten by the SDK.
_NO_OPTIONS = ("service_id", BEHAVIOR, "stream", "tool_choice")
# The SDK ignored any other key in a prompt's file.
_UNPORTED_SETTINGS = ("number_of_responses", "reasoning_effort", "extra_body", "tools", BEHAVIOR)


class Settings(NamedTuple):
    """Settings holds what the code says of one object of execution settings."""

    # This holds the value of each setting, from the constructor or from a later assignment.
    given: dict[str, cst.BaseExpression]
    # This is the id of the service that the settings choose, or None if it is not a constant.
    service_id: str | None
    # Whether each setting is sure to have its one value wherever the settings are used.
    is_fixed: bool


def settings_of(values: Values, node: cst.BaseExpression | None) -> Settings:
    """Return what is known of the settings that an expression stands for, if there is one."""
    if node is None:
        return Settings({}, "", is_fixed=True)
    node, key = only_settings(node)
    origin = origin_call(values, node)
    if origin is None or values.of(node).kind != "settings":
        if any(map(values.is_binding, values.attributes.get(BEHAVIOR, ()))) or any(
            keyword_argument(call, BEHAVIOR)
            for calls in values.calls.values()
            for call in calls
            if values.of(call).kind == "settings"
        ):
            raise CannotRewrite(
                "it is unclear whether these settings offer tools; pass them as `options`, "
                'with any tools under "tools"'
            )
        return Settings({}, None, is_fixed=False)
    given, is_fixed = dict(_keywords_of(origin)), True
    if values.method(origin, "kernel") and (service_id := find_argument(origin, 0, "service_id")):
        given["service_id"] = service_id
    for target, value in _assignments_to(values, origin):
        is_beside = _block_of(values, target) is _block_of(values, origin)
        is_later = is_beside and values.order[target] > values.order[node]
        if target.attr.value == BEHAVIOR and (is_later or not is_beside or BEHAVIOR in given):
            raise CannotRewrite('these settings offer tools only at times; set their "tools" then')
        is_fixed = is_fixed and is_beside and not is_later and target.attr.value not in given
        given[target.attr.value] = value
    chosen = key or given.get("service_id")
    return Settings(given, values.constant(chosen) if chosen else "", is_fixed)


def only_settings(node: cst.BaseExpression) -> tuple[cst.BaseExpression, cst.BaseExpression | None]:
    """Return the settings inside a list or a dict of one, with the dict's key, or else the node."""
    match node:
        case cst.Dict([cst.DictElement(key, value)]):
            return value, key
        case cst.List([cst.Element(value)]):
            return value, None
    return node, None


def _block_of(values: Values, node: cst.CSTNode) -> object:
    return values.enclosing(node, cst.IndentedBlock) or values.source[node]


def _keywords_of(constructor: cst.Call) -> Iterator[tuple[str, cst.BaseExpression]]:
    """Yield each setting that a constructor is given, also inside `extension_data`."""
    for arg in constructor.args:
        name = dotted_name_of(arg.keyword)
        if arg.star or (name == "extension_data" and not isinstance(arg.value, cst.Dict)):
            raise CannotRewrite("pass these settings to `OpenAIChatCompletionOptions` one by one")
        if name == "extension_data":
            for entry in getattr(arg.value, "elements", ()):
                yield getattr(getattr(entry, "key", None), "evaluated_value", "?"), entry.value
        elif name and dotted_name_of(arg.value) != "None":
            yield name, arg.value


def _assignments_to(
    values: Values, origin: cst.Call
) -> Iterator[tuple[cst.Attribute, cst.BaseExpression]]:
    """Yield the target and the value of each assignment to an attribute of some settings."""
    for name in (*_OPTIONS, *_NO_OPTIONS, *_UNPORTED_SETTINGS[:-1]):
        for target in filter(values.is_binding, values.attributes.get(name, ())):
            statement: Any = values.enclosing(target, cst.Assign, cst.AugAssign)
            if statement and values.of(target.value).origin is origin:
                yield target, statement.value


def option_for(setting: str, value: cst.CSTNode | None = None) -> str | None:
    """Return a setting's option, or None if it needs none. Raise CannotRewrite if it lacks one."""
    asks_for_one = setting == "number_of_responses" and getattr(value, "value", None) == "1"
    if setting in _NO_OPTIONS or asks_for_one:
        return None
    if setting not in _OPTIONS:
        raise CannotRewrite(
            f"the framework has no option `{setting}`; if OpenAI's API has, put it into the dict "
            "of options under the API's own name"
        )
    return _OPTIONS[setting]


def options_code(editor: Editor, given: Mapping[str, cst.BaseExpression]) -> dict[str, str]:
    """Return the code of the option for each of some settings."""
    decisions, options = kernels_of(editor.app).decisions, {}
    for setting, value in given.items():
        if option := option_for(setting, value):
            decisions.reuse(value)
            options[option] = editor.new_code(value)
        else:
            decisions.consume(value)
    return options


def options_in_data(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the code of each option in the settings of a prompt's file."""
    for name in _UNPORTED_SETTINGS:
        if settings.get(name) not in (None, 1):
            raise CannotRewrite(f"the prompt's file sets `{name}`; write its function by hand")
    given = {name: value for name, value in settings.items() if value not in (None, [])}
    return {_OPTIONS[name]: py.value(value) for name, value in given.items() if name in _OPTIONS}


def dict_code(entries: Mapping[str, str]) -> str:
    """Return the code of a dict, given the code of its values."""
    return "{" + ", ".join(f"{py.literal(key)}: {code}" for key, code in entries.items()) + "}"


def passed_options(editor: Editor, node: cst.BaseExpression | None, tools: str = "") -> str | None:
    """Return the code that passes some settings and a list of tools as options, or None."""
    values, decisions = editor.values, kernels_of(editor.app).decisions
    entries = {"tools": tools} if tools else {}
    if node is not None:
        node, _ = only_settings(node)
        settings = settings_of(values, node)
        is_empty = settings.is_fixed and not any(
            option_for(*pair) for pair in settings.given.items()
        )
        if is_empty or node is origin_call(values, node):
            decisions.consume(node)
            entries = options_code(editor, settings.given) | entries
        else:
            decisions.reuse(node)
            code = editor.new_code(node)
            return f'{{**{code}, "tools": {tools}}}' if tools else code
    return dict_code(entries) if entries else None


def _rewrite_constructor(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite whatever makes settings into the options with the same values."""
    values = editor.values
    if values.of(call).kind != "settings" or values.of(call).origin is not call:
        return None
    if isinstance(call.func, cst.Attribute) and not values.of(call.func).leaf:
        kernels_of(editor.app).decisions.consume(receiver_of(call), *call.args)
    given = dict(_keywords_of(call))
    name = editor.import_name(OPTIONS)
    # The options are generic in their format, which a type checker cannot infer from a later line.
    if any(target.attr.value == "response_format" for target, _ in _assignments_to(values, call)):
        name += f"[{editor.import_name('typing.Any')}]"
    return editor.format_call(name, **options_code(editor, given))


def _rewrite_assignment(editor: Editor, statement: cst.Assign) -> cst.CSTNode | None:
    """Drop an assignment to a setting that needs no option, or whose settings are unused."""
    values, kernels = editor.values, kernels_of(editor.app)
    target = statement.targets[0].target
    if not (isinstance(target, cst.Attribute) and values.method(target, "settings")):
        return None
    is_unused = isinstance(target.value, cst.Name | cst.Attribute) and kernels.is_dead(target.value)
    if is_unused or option_for(target.attr.value, statement.value) is None:
        kernels.decisions.consume(statement.value)
        return DROP
    return None


def _rewrite_setting(editor: Editor, member: cst.Attribute) -> str | None:
    """Rewrite `settings.name` into an entry of the options."""
    values = editor.values
    if not values.method(member, "settings") or member.attr.value not in _OPTIONS:
        return None
    options, key = editor.new_code(member.value), py.literal(_OPTIONS[member.attr.value])
    return f"{options}[{key}]" if values.is_binding(member) else f"{options}.get({key})"


def settings_in(values: Values, arguments: cst.BaseExpression | None) -> cst.BaseExpression | None:
    """Return the settings that some KernelArguments are known to be made with, or None."""
    origin = origin_call(values, arguments)
    is_constructor = origin and values.of(origin).kind == "arguments"
    return find_argument(origin, 0, "settings") if origin and is_constructor else None


def _rewrite_arguments(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite KernelArguments into a dict. Their settings are passed wherever they are used."""
    values = editor.values
    if values.of(call.func).leaf != "KernelArguments":
        return None
    settings = settings_in(values, call)
    decisions = kernels_of(editor.app).decisions
    given = only_settings(settings)[0] if settings else None
    if given and given not in decisions.consumed and given not in decisions.reused:
        raise CannotRewrite("keep the values in a dict, and pass the settings as `options`")
    entries = [
        f"**{editor.new_code(arg.value)}"
        if arg.star
        else f"{py.literal(dotted_name_of(arg.keyword))}: {editor.new_code(arg.value)}"
        for arg in call.args
        if arg.value is not settings
    ]
    return f"{{{', '.join(entries)}}}"


def _annotate_arguments(editor: Editor, statement: cst.Assign) -> cst.CSTNode | None:
    """Annotate arguments that are added to later, whose first values would set the type of all."""
    values, target = editor.values, statement.targets[0].target
    if values.of(statement.value).kind != "arguments" or not isinstance(target, cst.Name):
        return None
    entries = (values.parent[use] for use in values.uses(target))
    is_added_to = any(isinstance(e, cst.Subscript) and values.is_binding(e) for e in entries)
    if not is_added_to or len(statement.targets) > 1 or kernels_of(editor.app).is_dead(target):
        return None
    if len(values.bindings(target.value, target)) > 1:
        return None
    annotation = f"dict[str, {editor.import_name('typing.Any')}]"
    return editor.make_statement(
        f"{target.value}: {annotation} = {editor.new_argument_code(statement.value)}"
    )


RULES = [
    (cst.Call, _rewrite_constructor),
    (cst.Call, _rewrite_arguments),
    (cst.Assign, _rewrite_assignment),
    (cst.Assign, _annotate_arguments),
    (cst.Attribute, _rewrite_setting),
]
