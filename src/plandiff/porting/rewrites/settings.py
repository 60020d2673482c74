"""Execution settings

The old SDK sent `max_tokens: 256` and `temperature: 0` unless it was told otherwise, and the modern
one sends neither, so they are written out. `stop_sequences` is now `stop`.
"""

import re
from collections.abc import Mapping
from typing import TypeVar

import libcst as cst

from plandiff.environments.history import UNASKED_SETTINGS, Api
from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.trees import argument, dotted

T = TypeVar("T")

_CLASS = re.compile(r"((OpenAI|Azure)(Chat|Text)?)?PromptExecutionSettings")
_SINCE_RENAMED = {"stop_sequences": "stop", "token_selection_biases": "logit_bias"}
_GONE = ("auto_invoke_kernel_functions", "max_auto_invoke_attempts", "function_call_behavior")


def respelt(settings: Mapping[str, T], api: Api) -> dict[str, T]:
    renamed = _SINCE_RENAMED if api.knows_stop_sequences else {}
    return {renamed.get(name, name): value for name, value in settings.items()}


def settings_text(code: Editor, given: dict[str, str]) -> str:
    unasked = {name: repr(value) for name, value in UNASKED_SETTINGS.items()}
    return code.call(code.sdk("PromptExecutionSettings"), **unasked | respelt(given, code.api))


def _made(code: Editor, call: cst.Call) -> str | None:
    values = code.values
    is_looked_up = values.method(call, "kernel") == "get_prompt_execution_settings_from_service_id"
    if not (is_looked_up or _CLASS.fullmatch(values.of(call.func).leaf)):
        return None
    if gone := [name for name in _GONE if argument(call, len(call.args), name)]:
        raise ByHand(f"`{gone[0]}` is gone; set `function_choice_behavior` instead")
    if not code.api.sends_unasked or any(given.star for given in call.args):
        return None
    target, extension = values.target_of(call), argument(call, len(call.args), "extension_data")
    said = {given.keyword.value for given in call.args if given.keyword}
    said |= {a.attr.value for a in _set_later(code, target)}
    lacking = {name: repr(value) for name, value in UNASKED_SETTINGS.items() if name not in said}
    if not lacking or extension:
        return None
    if not is_looked_up:
        texts = {k: code.text(v) for k, v in code.bind(call, "service_id", others=True).items()}
        return code.call(code.text(call.func), **texts, **lacking)
    for name, value in lacking.items() if target and code.statement_of(call) else ():
        code.after(f"{dotted(target)}.{name} = {value}")
    return None


def _set_later(code: Editor, target: cst.Name | cst.Attribute | None) -> list[cst.Attribute]:
    values = code.values
    outers = [values.parent[use] for use in values.uses(target)] if target else []
    return [outer for outer in outers if type(outer) is cst.Attribute and values.is_binding(outer)]


RULES = [(cst.Call, _made)]
