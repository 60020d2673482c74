"""The printed schema, in a real validator."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML
from typer.testing import CliRunner

from plandiff.cli import app

ROOT = Path(__file__).parents[2]


def validator(*options):
    schema = json.loads(CliRunner().invoke(app, ["schema", *options]).output)
    assert schema["$schema"] == Draft202012Validator.META_SCHEMA["$id"]
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.fixture(scope="module")
def cases():
    return validator()


def parse(text):
    """As an editor does: YAML 1.2, in which a date is text."""
    return json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/cases.md").read_text(), re.DOTALL)


def test_every_shipped_case_is_valid(cases):
    files = [file for name in ("cases", "examples") for file in (ROOT / name).rglob("*.yaml")]
    shipped = [parse(file.read_bytes()) for file in files]
    shipped = [case for case in shipped if case.keys() & {"runs", "plan", "plan_file", "flow"}]
    assert shipped
    for case in [*shipped, *map(parse, examples("yaml"))]:
        cases.validate(case)


@pytest.mark.parametrize(
    "text",
    [
        "plna: x",
        "runs: [{argumnets: {}}]",
        "runs: [{expect: {reslt: x}}]",
        "runs: [{expect: {status: done}}]",
        "plugins: {P: {uses: x}}",
        "faults: [{step: 1, error: ValueError}]",
        "edits: [{step: 0, set: {a: b}}]",
    ],
)
def test_a_misspelt_case_is_invalid(cases, text):
    assert not cases.is_valid(parse(text))


def test_the_settings_have_a_schema_too():
    settings = validator("--settings")
    (example,) = examples("toml")
    settings.validate(tomllib.loads(example))
    assert not settings.is_valid({"old": {"skd": "1.0.5"}})
