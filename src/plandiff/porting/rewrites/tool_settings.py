"""Offering tools

`FunctionCallBehavior`, `tools=get_tool_call_object(...)` and `auto_invoke_kernel_functions` all
become a `FunctionChoiceBehavior`. The old ones made no call unless they were told to, and the
modern one does, so `auto_invoke=False` is written out.
"""

import re

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import (
    DROP,
    dotted_name_of,
    find_argument,
    keyword_argument,
    keywords_of,
    without_keywords,
)
from plandiff.porting.values import Values

_OLD_SETTING, _MODERN_SETTING = "function_call_behavior", "function_choice_behavior"
_TOOL_LISTER = "get_tool_call_object"
_AUTO_INVOKE, _MAX_ATTEMPTS = "auto_invoke_kernel_functions", "max_auto_invoke_attempts"
_MODERN_MAX_ATTEMPTS = "maximum_auto_invoke_attempts"
_FILTER_KEYS = {
    f"{verb}_{noun}": f"{verb}d_{noun}s"
    for verb in ("include", "exclude")
    for noun in ("plugin", "function")
}
# These are the old factories of a behavior, with the code of their `auto_invoke` if it was fixed.
_FACTORIES = {
    "AutoInvokeKernelFunctions": "True",
    "EnableKernelFunctions": "False",
    "EnableFunctions": None,
    "RequiredFunction": None,
}
_REGISTERS_PLUGIN = re.compile(r"(add|import|create|register)_\w*(plugin|function)\w*")
_BY_HAND = f"set `{_MODERN_SETTING}` to `FunctionChoiceBehavior.Auto(auto_invoke=..., filters=...)`"


def _behavior_code(editor: Editor, factory: str, auto_invoke: str, **keywords: str | None) -> str:
    """Return the code that makes a FunctionChoiceBehavior, without `auto_invoke` at its default."""
    behavior = f"{editor.import_from_sdk('FunctionChoiceBehavior')}.{factory}"
    return editor.format_call(
        behavior, auto_invoke=None if auto_invoke == "True" else auto_invoke, **keywords
    )


def _rewrite_behavior_factory(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a call such as `FunctionCallBehavior.EnableFunctions(...)`."""
    owner, _, factory = editor.values.of(call.func).name.rpartition(".")
    if not owner.endswith(".FunctionCallBehavior") or factory not in _FACTORIES:
        return None
    bound = editor.bind_arguments(call, "auto_invoke filters function_fully_qualified_name")
    code = {name: editor.new_code(value) for name, value in bound.items()}
    auto_invoke = _FACTORIES[factory] or code.get("auto_invoke", "False")
    if function := code.get("function_fully_qualified_name"):
        filters = f'{{"included_functions": [{function}]}}'
        return _behavior_code(editor, "Required", auto_invoke, filters=filters)
    return _behavior_code(editor, "Auto", auto_invoke, filters=code.get("filters"))


def _settings_given(values: Values, settings: object, name: str) -> list[cst.BaseExpression]:
    """Return what the settings that the call `settings` makes get as `name`, then or later."""
    given = [keyword_argument(settings, name)] if isinstance(settings, cst.Call) else []
    for attribute in values.attributes.get(name, ()):
        statement = values.enclosing(attribute, cst.Assign)
        is_set = statement and values.is_binding(attribute)
        if is_set and settings and values.of(attribute.value).origin is settings:
            given.append(statement.value if statement else None)
    return [value for value in given if value and dotted_name_of(value) != "None"]


def _tool_lister_of(values: Values, settings: object) -> cst.Call | None:
    """Return the call of `get_tool_call_object` that gives some settings their tools, or None."""
    listers = (values.of(tools) for tools in _settings_given(values, settings, "tools"))
    origins = (lister.origin for lister in listers if lister.name == _TOOL_LISTER)
    return next((origin for origin in origins if isinstance(origin, cst.Call)), None)


def kernel_for_tools(editor: Editor, settings: cst.CSTNode | None, at: cst.CSTNode) -> str | None:
    """Return the kernel whose functions some settings list, which a service now has to be given."""
    lister = _tool_lister_of(editor.values, editor.values.of(settings).origin)
    return editor.kernel_name_for(lister, at) if lister else None


def _rewrite_tool_lister(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `get_tool_call_object(...)` into the behavior of the settings that it is for.

    Raise CannotRewrite if those settings are unknown, or change their mind on calling the tools.
    """
    values = editor.values
    if values.of(call.func).leaf != _TOOL_LISTER:
        return None
    uses = [call] if _settings_that_get(values, call) else values.uses_of_value(call)
    receivers = {_settings_that_get(values, use) for use in uses}
    settings = receivers.pop() if len(receivers) == 1 else None
    given = {
        name: _settings_given(values, settings, name)
        for name in (_AUTO_INVOKE, _MAX_ATTEMPTS, "tool_choice")
    }
    is_settled = all(
        len(found) <= 1 and all(values.is_in_reach(value, call) for value in found)
        for found in given.values()
    )
    choice = values.constant(given["tool_choice"][0]) if given["tool_choice"] else "auto"
    if settings is None or not is_settled or choice != "auto":
        raise CannotRewrite(f"`{_TOOL_LISTER}` is gone; in place of `tools`, {_BY_HAND}")
    code = {name: editor.new_code(found[0]) for name, found in given.items() if found}
    auto_invoke, attempts = code.get(_AUTO_INVOKE, "False"), code.get(_MAX_ATTEMPTS)
    # A number of attempts turns the calls on, whatever `auto_invoke` says.
    if auto_invoke == "False":
        attempts = None
    elif attempts and auto_invoke != "True":
        auto_invoke, attempts = "True", f"{attempts} if {auto_invoke} else 0"
    filters = _filters_code(editor, call)
    return _behavior_code(
        editor, "Auto", auto_invoke, filters=filters, **{_MODERN_MAX_ATTEMPTS: attempts}
    )


def _settings_that_get(values: Values, tools: cst.CSTNode) -> object:
    """Return the call that makes the settings whose `tools` an expression is, or else None."""
    match values.parent[tools]:
        case cst.Arg(keyword=cst.Name("tools")) as argument:
            settings = values.of(values.parent[argument])
        case cst.Assign(targets=[cst.AssignTarget(cst.Attribute(owner, cst.Name("tools")))]):
            settings = values.of(owner)
        case _:
            return None
    return settings.origin if settings.kind == "settings" else None


def _filters_code(editor: Editor, lister: cst.Call) -> str | None:
    """Return the modern filters that offer the functions which `get_tool_call_object` listed.

    The old list was made once, so the plugins that the code adds afterwards are excluded too.
    """
    values = editor.values
    given = find_argument(lister, 1, "filter")
    old = values.of(given).origin
    if not isinstance(old, cst.Dict) or not values.is_in_reach(old, lister):
        raise CannotRewrite(f"the filter's keys are now like `excluded_plugins`; {_BY_HAND}")
    filters = {}
    for entry in old.elements:
        key = values.constant(getattr(entry, "key", None))
        if key is None:
            raise CannotRewrite(f"the filter's keys are now like `excluded_plugins`; {_BY_HAND}")
        if key in _FILTER_KEYS:
            filters[_FILTER_KEYS[key]] = editor.new_code(entry.value)
    if not any(key.startswith("included") for key in filters):
        excluded = filters.get("excluded_plugins", "")
        added = _plugins_added_after(editor, lister)
        if missing := [name for name in added if name not in re.findall(r"\w+", excluded)]:
            kept = excluded[1:-1].strip(", \r\n") if excluded[:1] in ("", "[") else f"*{excluded}"
            items = filter(None, [kept, *map(py.literal, missing)])
            filters["excluded_plugins"] = f"[{', '.join(items)}]"
    entries = ", ".join(f'"{key}": {code}' for key, code in filters.items())
    return f"{{{entries}}}" if filters else None


def _plugins_added_after(editor: Editor, lister: cst.Call) -> list[str]:
    """Return the name of each plugin that the same function adds after `lister`."""
    values, names = editor.values, []
    for call in values.calls_in[editor.source]:
        method = values.method(call, "kernel")
        is_later = values.order[call] > values.order[lister]
        if not (_REGISTERS_PLUGIN.fullmatch(method) and is_later):
            continue
        if values.scope_of(call) is values.scope_of(lister):
            position = 0 if method == "add_function" else 1
            name = values.constant(
                find_argument(call, position, "plugin_name", "plugin_directory_name")
            )
            if name is None:
                editor.add_todo(
                    "the tools now include the functions that are added below; "
                    "put their plugin into `excluded_plugins` to keep them from the model"
                )
            else:
                names.append(name)
    return names


def _rewrite_settings_keywords(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Rename or remove the keywords about tools in a call that makes settings."""
    values, keywords = editor.values, {*keywords_of(call)}
    if keywords.isdisjoint([_OLD_SETTING, "tools", "tool_choice", _AUTO_INVOKE, _MAX_ATTEMPTS]):
        return None
    if values.of(call).kind != "settings" and _OLD_SETTING not in keywords:
        return None
    if values.of(call.func).kind in ("def", "class"):
        return None
    removed = _needless_settings(values, call)
    renamed = {_OLD_SETTING, "tools"} if _tool_lister_of(values, call) else {_OLD_SETTING}
    if keywords.isdisjoint([*removed, *renamed]):
        return None
    new = without_keywords(editor.rewrite(call), *removed)
    args = [
        arg.with_changes(keyword=cst.Name(_MODERN_SETTING)) if keyword in renamed else arg
        for arg, keyword in zip(new.args, keywords_of(new), strict=True)
    ]
    return new.with_changes(args=args)


def _needless_settings(values: Values, settings: object) -> list[str]:
    """Return the old settings that the behavior takes over, or that did nothing without tools.

    Raise CannotRewrite if the SDK was to call tools that the app describes by itself.
    """
    if _tool_lister_of(values, settings):
        return [_AUTO_INVOKE, _MAX_ATTEMPTS, "tool_choice"]
    turned_on = [
        value
        for value in _settings_given(values, settings, _AUTO_INVOKE)
        if dotted_name_of(value) != "False"
    ]
    if turned_on and _settings_given(values, settings, "tools"):
        raise CannotRewrite(f"the SDK now calls only the tools that it lists itself; {_BY_HAND}")
    return [_AUTO_INVOKE, _MAX_ATTEMPTS]


def _drop_needless_assignment(editor: Editor, statement: cst.Assign) -> cst.CSTNode | None:
    """Return DROP for an assignment such as `settings.auto_invoke_kernel_functions = True`."""
    target = statement.targets[0].target
    if len(statement.targets) > 1 or not isinstance(target, cst.Attribute):
        return None
    settings = editor.values.of(target.value)
    if settings.kind != "settings" or settings.origin is None:
        return None
    is_about_tools = target.attr.value in (_AUTO_INVOKE, _MAX_ATTEMPTS, "tool_choice")
    is_needless = is_about_tools and target.attr.value in _needless_settings(
        editor.values, settings.origin
    )
    return DROP if is_needless else None


def _rewrite_attribute(editor: Editor, node: cst.Attribute) -> cst.CSTNode | str | None:
    """Rewrite a use of an old setting about tools, or of an old behavior's limit."""
    name, values = node.attr.value, editor.values
    if name not in (_OLD_SETTING, "tools", _AUTO_INVOKE, _MAX_ATTEMPTS):
        return None
    owner = values.of(node.value)
    if owner.kind in ("instance", "class", "module"):
        return None
    is_behavior = owner.name in _FACTORIES or dotted_name_of(node.value).endswith(_OLD_SETTING)
    has_listed_tools = owner.kind == "settings" and _tool_lister_of(values, owner.origin)
    if name == _OLD_SETTING or (name == "tools" and has_listed_tools and values.is_binding(node)):
        return editor.rewrite_children(node).with_changes(attr=cst.Name(_MODERN_SETTING))
    modern_name = _MODERN_MAX_ATTEMPTS if name == _MAX_ATTEMPTS else name
    if name != "tools" and is_behavior:
        return editor.rewrite_children(node).with_changes(attr=cst.Name(modern_name))
    if name != "tools" and has_listed_tools:
        return f"{editor.new_code(node.value)}.{_MODERN_SETTING}.{modern_name}"
    return None


def offers_tools(values: Values) -> bool:
    """Check whether an app's own settings anywhere offer the model tools."""
    names = _TOOL_LISTER, "Auto", "Required", *_FACTORIES
    return bool(values.calls_to(*names))


RULES = [
    (cst.Call, _rewrite_behavior_factory),
    (cst.Call, _rewrite_tool_lister),
    (cst.Call, _rewrite_settings_keywords),
    (cst.Assign, _drop_needless_assignment),
    (cst.Attribute, _rewrite_attribute),
]
