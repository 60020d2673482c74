"""Objects given to a prompt

A modern prompt takes only text and numbers. A result, a list or another object is passed as its
`str`, which is what the model got. A chat history, also a group chat strategy's, has to stay a list
of messages, so its own variable is marked as trusted. All other variables stay escaped, and so does
one that is given a history in one place and something else in another.
"""

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.prompt_uses import Prompt, prompt_uses
from plandiff.porting.trees import dotted_name_of, keyword_argument

_TRUST = "allow_dangerously_set_content"
_EXPRESSIONS = (
    *(cst.Name, cst.Attribute, cst.Subscript, cst.Call, cst.Await, cst.IfExp, cst.BinaryOperation),
    *(cst.List, cst.Tuple, cst.Set, cst.Dict, cst.ListComp, cst.SetComp, cst.DictComp),
    cst.BooleanOperation,
)


def _pass_as_text(editor: Editor, node: cst.BaseExpression) -> str | None:
    """Put `str` around an object that a prompt is given."""
    uses = prompt_uses(editor.app)
    if node in uses.problems:
        raise CannotRewrite(uses.problems[node])
    return f"str({editor.new_argument_code(node)})" if node in uses.as_text else None


def _variable_code(editor: Editor, prompt: Prompt, name: str) -> str:
    """Return the code that declares a trusted variable, which is optional if it is never read."""
    is_unread = prompt.text and not prompt.reads(name)
    return editor.format_call(
        editor.import_from_sdk("InputVariable"),
        name=py.literal(name),
        is_required="False" if is_unread else None,
        **{_TRUST: "True"},
    )


def _trust_variables(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Declare the trusted variables in a prompt's config, making a config if it has none."""
    prompt = prompt_uses(editor.app).prompt_at(call)
    if prompt is None or not prompt.trusted:
        return None
    if editor.values.of(call.func).leaf == "PromptTemplateConfig":
        return _add_to_config(editor, call, prompt)
    new = editor.rewrite(call)
    variables = ", ".join(_variable_code(editor, prompt, name) for name in prompt.trusted)
    # `invoke_prompt` insists on its `prompt`, and puts that into a config that has no template.
    is_one_off = editor.values.method(call, "kernel").startswith("invoke_prompt")
    template, form = keyword_argument(new, "prompt"), keyword_argument(new, "template_format")
    config = editor.format_call(
        editor.import_from_sdk("PromptTemplateConfig"),
        template=editor.code_of(template) if template and not is_one_off else None,
        template_format=editor.code_of(form) if form else None,
        input_variables=f"[{variables}]",
    )
    replacing = "" if is_one_off else "prompt"
    return editor.with_keyword(new, "prompt_template_config", config, replacing)


def _add_to_config(editor: Editor, config: cst.Call, prompt: Prompt) -> cst.CSTNode | None:
    """Trust some variables in a call of PromptTemplateConfig, whether or not it declares them."""
    values = editor.values
    if dotted_name_of(keyword_argument(config, _TRUST)) == "True":
        return None
    declared = keyword_argument(config, "input_variables")
    if declared and not isinstance(declared, cst.List):
        raise CannotRewrite(
            f"`{prompt.trusted[0]}` is given a chat, which a modern prompt refuses; "
            f"set `{_TRUST}=True` on its InputVariable"
        )
    missing = [*prompt.trusted]
    for variable in (element.value for element in getattr(declared, "elements", ())):
        if (
            isinstance(variable, cst.Call)
            and (name := values.constant(keyword_argument(variable, "name"))) in missing
        ):
            missing.remove(name)
            if dotted_name_of(keyword_argument(variable, _TRUST)) != "True":
                editor.overrides[variable] = editor.with_keyword(
                    editor.rewrite(variable), _TRUST, "True"
                )
    new = editor.rewrite(config)
    if not missing:
        return new
    listed = keyword_argument(new, "input_variables")
    variables = [editor.code_of(element.value) for element in getattr(listed, "elements", ())]
    variables += [_variable_code(editor, prompt, name) for name in missing]
    return editor.with_keyword(new, "input_variables", f"[{', '.join(variables)}]")


RULES = [*((node_type, _pass_as_text) for node_type in _EXPRESSIONS), (cst.Call, _trust_variables)]
