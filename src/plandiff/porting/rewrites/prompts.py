"""Prompts made in code

They are added with `add_function`, under the settings that the old SDK sent for them, asked or not.
Where a context folded the names of variables, the template's are put in lower case.
"""

import re
from functools import lru_cache

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.editor import Editor
from plandiff.porting.rewrites import templates
from plandiff.porting.rewrites.settings import settings_text
from plandiff.porting.trees import argument, dotted
from plandiff.porting.values import Values

_MAKER = "create_semantic_function"
_NAMES = "prompt|prompt_template function_name plugin_name|skill_name description"
_SETTINGS = (
    "max_tokens temperature top_p presence_penalty frequency_penalty number_of_responses "
    "stop_sequences"
)
# Where each is given its template.
_PROMPTS = {
    _MAKER: (0, "prompt_template"),
    "PromptTemplateConfig": (0, "template"),
}
_TYPED = (
    "function_name plugin_name description prompt prompt_template_config prompt_execution_settings "
    "template_format prompt_template"
)


def _early(code: Editor, call: cst.Call) -> str | None:
    if code.values.method(call, "kernel") != _MAKER:
        return None
    given = code.bind(call, f"{_NAMES} {_SETTINGS}", others=True)
    if not isinstance(code.values.of(given.get("prompt")).origin, cst.BaseString):
        code.mark("check that this template's variables are in lower case, as its arguments are")
    texts = {name: code.text(value) for name, value in given.items()}
    is_named = "function_name" in texts
    own = re.sub(r"\W", "", dotted(code.values.target_of(call)).rpartition(".")[2], flags=re.ASCII)
    return code.call(
        f"{code.receiver(call)}.add_function",
        plugin_name=texts.pop(
            "plugin_name", py.literal((is_named and code.api.global_plugin) or "Prompts")
        ),
        function_name=texts.pop("function_name", None)
        or py.literal(own or code.fresh("prompt", call)),
        description=texts.pop("description", None),
        prompt=texts.pop("prompt"),
        prompt_execution_settings=settings_text(code, texts),
    )


def _template(code: Editor, text: cst.SimpleString | cst.FormattedStringText) -> cst.CSTNode | None:
    may_change = "{{" in text.value or "<" in text.value
    if not (may_change and _is_a_template(code, text)):
        return None
    if isinstance(text, cst.SimpleString):
        inner = templates.ported(text.raw_value, code.api)
        new = text.value[: len(text.prefix)] + text.quote + inner + text.quote
    else:
        new = templates.ported(text.value, code.api)
    return None if new == text.value else text.with_changes(value=new)


def _is_a_template(code: Editor, text: cst.CSTNode) -> bool:
    return not _templates(code.values).isdisjoint([text, *code.values.above(text)])


@lru_cache(maxsize=1)
def _templates(values: Values) -> set[object]:
    """The literals that end up as a prompt, in whichever file they stand."""
    given = (
        argument(call, position, keyword)
        for maker, (position, keyword) in _PROMPTS.items()
        for call in values.calls.get(maker, ())
        if values.method(call, "kernel") or values.of(call.func).leaf
    )
    return {origin for g in given if isinstance(origin := values.of(g).origin, cst.BaseString)}


def _typed(code: Editor, call: cst.Call) -> cst.CSTNode | str | None:
    method = code.values.method(call, "kernel")
    if code.api.has_context or method not in ("create_function_from_prompt", "add_function"):
        return None
    is_old = method != "add_function"
    given = code.bind(
        call,
        _TYPED if is_old else "plugin_name function function_name description prompt",
        others=True,
    )
    has_settings = given.keys() & {
        "prompt_template_config",
        "prompt_execution_settings",
        "prompt_template",
    }
    loose = {
        k: v for k, v in given.items() if k not in (*_TYPED.split(), "function", "return_plugin")
    }
    settings = None
    if "prompt" in given and not has_settings and code.api.sends_unasked:
        settings = settings_text(code, {name: code.text(given.pop(name)) for name in loose})
    if not settings and (not is_old or all(each.keyword for each in call.args)):
        return code.renamed(call, "add_function") if is_old else None
    texts = {name: code.text(value) for name, value in given.items()}
    texts |= {"prompt_execution_settings": settings} if settings else {}
    return code.call(f"{code.receiver(call)}.add_function", **texts)


def _invoked(code: Editor, call: cst.Call) -> str | None:
    method = code.values.method(call, "kernel")
    if (
        not method.startswith("invoke_prompt")
        or code.api.has_context
        or not code.api.invokes_prompt_by_name
    ):
        return None
    given = code.bind(call, "function_name plugin_name prompt arguments", others=True)
    texts = {name: code.text(value) for name, value in given.items()}
    if code.api.sends_unasked and not given.keys() & {"settings", "arguments"}:
        texts["settings"] = settings_text(code, {})
    if [*texts] == [each.keyword and each.keyword.value for each in call.args]:
        return None
    return code.call(f"{code.receiver(call)}.{method}", **texts)


def _config(code: Editor, call: cst.Call) -> str | None:
    is_one = code.values.of(call.func).leaf == "PromptTemplateConfig" and not code.api.has_context
    if not (is_one and code.api.sends_unasked) or argument(
        call, len(call.args), "execution_settings"
    ):
        return None
    texts = {name: code.text(value) for name, value in code.bind(call, "", others=True).items()}
    return code.call(code.text(call.func), **texts, execution_settings=settings_text(code, {}))


RULES = [
    *((cst.Call, rule) for rule in (_early, _typed, _invoked, _config)),
    *((kind, _template) for kind in (cst.SimpleString, cst.FormattedStringText)),
]
