"""Read an app's prompts out of its code, its folders and its YAML, into one form."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import libcst as cst
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from plandiff.plans.flows import python_text as py
from plandiff.porting.app import App
from plandiff.porting.destinations.agent_framework import templates
from plandiff.porting.destinations.agent_framework.objects import origin_call
from plandiff.porting.destinations.agent_framework.templates import Template
from plandiff.porting.editor import CannotRewrite
from plandiff.porting.trees import (
    dotted_name_of,
    find_argument,
    keyword_argument,
    text_of_literal,
    walk,
)
from plandiff.porting.values import Values

_OWN_FORMAT = "semantic-kernel"
_TRUST = "allow_dangerously_set_content"
_WRITE_IT = (
    "write the prompt as a function that fills in an f-string, and calls `client.get_response`"
)


@dataclass(eq=False)
class Prompt:
    """A Prompt is a kernel function that sends a template to the model."""

    name: str
    plugin_name: str
    template: Template
    description: str = ""
    # This is the call that makes the prompt, or None if the prompt is in `files`.
    maker: cst.Call | None = None
    files: tuple[Path, ...] = ()
    # These are the expressions of an f-string that the template is, by their slots.
    fields: Mapping[str, cst.BaseExpression] = field(default_factory=dict)
    # The settings are an expression of the app's, or data from a file, by the id of their service.
    settings: cst.BaseExpression | None = None
    settings_data: Mapping[str, Any] = field(default_factory=dict)
    # This holds the code of each variable's default.
    defaults: dict[str, str] = field(default_factory=dict)
    # These variables may hold markup.
    trusted: set[str] = field(default_factory=set)
    # This is the advice for any use of a prompt whose file cannot be ported.
    problem: str = ""
    python_name: str = ""


def prompt_made_by(values: Values, maker: cst.Call) -> Prompt:
    """Return the prompt that a call makes, or sends at once, or raise CannotRewrite."""
    leaf = values.of(maker.func).leaf or values.method(maker, "kernel")
    if leaf == "from_yaml":
        text = values.constant(find_argument(maker, 0, "yaml_str"))
        if text is None:
            raise CannotRewrite(f"the YAML is not a constant; {_WRITE_IT}")
        prompt = _from_data(_load_yaml(text), "", "")
        prompt.maker = maker
        return prompt
    given_config = keyword_argument(maker, "prompt_template_config")
    config = origin_call(values, given_config)
    is_hidden = any(arg.star for call in (maker, config) if call for arg in call.args)
    if is_hidden or (
        given_config and not (config and values.of(config).name == "PromptTemplateConfig")
    ):
        raise CannotRewrite(f"the prompt's config is not written out; {_WRITE_IT}")

    def given(*names: str) -> cst.BaseExpression | None:
        """Return an argument of the maker, or else of its config."""
        return keyword_argument(maker, *names) or (config and keyword_argument(config, *names))

    text_node = (config and keyword_argument(config, "template")) or given("prompt")
    if leaf.startswith("invoke_prompt"):
        text_node = text_node or find_argument(maker, 0)
    _require_own_format(
        values.constant(given("template_format")) if given("template_format") else None
    )
    if text_node is None:
        raise CannotRewrite(f"the template is not given by name; {_WRITE_IT}")
    template, fields = _template_of(values, text_node, stays=leaf.startswith("invoke_prompt"))
    given_name = keyword_argument(maker, "function_name")
    if leaf in ("KernelFunctionFromPrompt", "from_prompt"):
        given_name = given_name or find_argument(maker, 0)
    prompt = Prompt(
        values.constant(given_name) or "prompt",
        values.constant(keyword_argument(maker, "plugin_name")) or "",
        template,
        values.constant(given("description")) or "",
        maker,
        fields=fields,
        settings=given("prompt_execution_settings", "execution_settings"),
    )
    if config:
        _read_variables(values, config, prompt)
    return prompt


def _template_of(
    values: Values, node: cst.BaseExpression, *, stays: bool
) -> tuple[Template, dict[str, cst.BaseExpression]]:
    """Return the template that an expression gives, with the parts that are left as code.

    If the prompt `stays` where it is, so does a constant's name, unless its text has markup.
    """
    fields: dict[str, cst.BaseExpression] = {}

    def text_of(part: cst.CSTNode) -> str:
        """Return the text of one part, with a slot for whatever is not a constant."""
        text = values.constant(part)
        is_kept = stays and dotted_name_of(part) and not re.search("[{<&]", text or "")
        if text is not None and not is_kept:
            return text
        match part:
            case cst.ConcatenatedString(left, right) | cst.BinaryOperation(left, cst.Add(), right):
                return text_of(left) + text_of(right)
            case cst.FormattedString() if all(map(_is_plain_field, part.parts)):
                return "".join(
                    text_of(piece.expression)
                    if isinstance(piece, cst.FormattedStringExpression)
                    else text_of_literal(part.with_changes(parts=[piece])) or ""
                    for piece in part.parts
                )
        assert isinstance(part, cst.BaseExpression)
        fields[str(len(fields))] = part
        return templates.slot(len(fields) - 1)

    assigned = values.assigned_expression(node)
    has_blocks = any("{{" in getattr(inner, "value", "") for inner in _strings_in(assigned))
    text = text_of(assigned if has_blocks else node)
    return templates.parse(text, [*fields]), fields


def _strings_in(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    return (
        each for each in walk(node) if isinstance(each, cst.SimpleString | cst.FormattedStringText)
    )


def _is_plain_field(part: cst.CSTNode) -> bool:
    """Check that a part of an f-string is text, or a field with no conversion and no format."""
    if isinstance(part, cst.FormattedStringExpression):
        return not (part.conversion or part.format_spec or part.equal)
    return True


def _read_variables(values: Values, config: cst.Call, prompt: Prompt) -> None:
    """Add the defaults and the trusted variables that a PromptTemplateConfig declares."""
    if dotted_name_of(keyword_argument(config, _TRUST)) == "True":
        prompt.trusted.update(prompt.template.variables)
    declared = keyword_argument(config, "input_variables")
    if declared and not isinstance(declared, cst.List):
        raise CannotRewrite(f"the prompt's variables are not written out; {_WRITE_IT}")
    for element in getattr(declared, "elements", ()):
        variable = origin_call(values, element.value)
        name = values.constant(keyword_argument(variable, "name")) if variable else None
        if variable is None or name is None:
            raise CannotRewrite(f"the prompt's variables are not written out; {_WRITE_IT}")
        if dotted_name_of(keyword_argument(variable, _TRUST)) == "True":
            prompt.trusted.add(name)
        if default := keyword_argument(variable, "default"):
            text = default.value if isinstance(default, cst.Integer) else values.constant(default)
            if text is None:
                raise CannotRewrite(f"the default of `{name}` is not a constant; {_WRITE_IT}")
            prompt.defaults[name] = py.literal(text)


def prompts_in_folder(app: App, plugin_name: str, parent: cst.BaseExpression) -> list[Prompt]:
    """Return the prompts in a plugin's folder, below the one that the expression `parent` names.

    Raise CannotRewrite if there is not just one such folder, or if it also holds Python.
    """
    folders = {
        file.parent.parent if file.name == "skprompt.txt" else file.parent
        for file in app.prompt_files
        if file.name != "config.json"
    }
    fitting = [folder for folder in folders if folder.name == plugin_name]
    if len(fitting) > 1:
        strings = map(text_of_literal, walk(app.values.assigned_expression(parent)))
        words = {part for text in strings if text for part in Path(text).parts}
        fitting = [folder for folder in fitting if folder.parent.name in words]
    if len(fitting) != 1 or any(file.stem != "__init__" for file in fitting[0].glob("*.py")):
        raise CannotRewrite(
            f"{plugin_name} is not one folder of prompts; import its Python as `@tool` functions, "
            "and write each prompt as a function that calls `client.get_response`"
        )
    prompts = []
    for file, text in sorted(app.prompt_files.items()):
        if file.name == "skprompt.txt" and file.parent.parent == fitting[0]:
            prompts.append(_from_files(app, plugin_name, file, file.with_name("config.json")))
        elif file.parent == fitting[0] and "template" in text:
            prompts.append(_from_files(app, plugin_name, file))
    return prompts


def _from_files(app: App, plugin_name: str, *files: Path) -> Prompt:
    """Return the prompt in a YAML file, or in an skprompt.txt and its config.json."""
    name = files[0].stem if len(files) == 1 else files[0].parent.name
    texts = [app.prompt_files.get(file, "").removeprefix("\ufeff") for file in files]
    try:
        if len(files) == 1:
            prompt = _from_data(_load_yaml(texts[0]), plugin_name, name)
        else:
            data = {**json.loads(texts[1]), "name": name, "template": texts[0]}
            prompt = _from_data(data, plugin_name, name)
    except (CannotRewrite, ValueError, TypeError, LookupError) as error:
        problem = f"{plugin_name}'s prompt {name} is not ported: {error}"
        return Prompt(name, plugin_name, Template("", []), problem=problem)
    prompt.files = files
    return prompt


def _load_yaml(text: str) -> Any:
    try:
        return YAML(typ="safe").load(text)
    except YAMLError:
        raise CannotRewrite(f"the YAML does not parse; {_WRITE_IT}") from None


def _from_data(data: Any, plugin_name: str, name: str) -> Prompt:
    """Return the prompt that a config's data describes, with `name` as its default name."""
    _require_own_format(data.get("template_format"))
    template = templates.parse(data["template"])
    prompt = Prompt(data.get("name") or name, plugin_name, template, data.get("description") or "")
    prompt.settings_data = data.get("execution_settings") or {}
    if data.get(_TRUST):
        prompt.trusted.update(template.variables)
    for variable in data.get("input_variables") or ():
        if variable.get(_TRUST):
            prompt.trusted.add(variable["name"])
        if variable.get("default"):
            prompt.defaults[variable["name"]] = py.literal(str(variable["default"]))
    return prompt


def _require_own_format(template_format: str | None) -> None:
    if template_format not in (None, _OWN_FORMAT):
        raise CannotRewrite(
            f"the framework has no templates; render this one with {template_format} itself, "
            "and pass the messages to `client.get_response`"
        )
