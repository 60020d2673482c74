"""Secrets on their way through the real SDKs: into cases, names and reports."""

import json
import re
import shlex

import pytest

from plandiff.cases.loading import load_case
from plandiff.cases.runs import current_keys, name_from_content
from plandiff.gate.selection import pick_runs
from plandiff.plans.executors import QUIRKS

# Each secret has `hush` in it, and its own number.
ARGUMENTS = {
    "odbc": "Driver={ODBC Driver 18};Server=db;Uid=app;Pwd=hush-01;Encrypt=yes",
    "pwd": "hush-02",
    "url": "https://shop.test/orders?api_key=hush-03&page=2",
    "blob": "https://files.test/a.pdf?sv=2024-05-04&sig=hush%2B04",
    "bus": "Endpoint=sb://bus.test/;SharedAccessKeyName=root;SharedAccessKey=hush05=",
    "headers": {"Cookie": "session=hush-06; theme=dark"},
    "config": {"credentials": {"primary": "hush-07"}, "region": "westeurope"},
    "note": "Bearer hush.08.abcdef",
    "body": '{"user": "ann", "password": "hush-09"}',
    "api_key": "hush-10",
    "database": "postgresql://app:hush-11@db.test/shop",
    "pasted": "sk-hush12" + "a1B2" * 6,
    "storage": "AccountName=shop;AccountKey=hush13==",
    "greeting": "hello hush-14",
}
ENVIRONMENT = {"SHOP_TOKEN": "hush-14"}
ECHO = f"""
def echo(self, {", ".join(ARGUMENTS)}):
    text = " | ".join(map(str, [{", ".join(ARGUMENTS)}]))
    print(text)
    return text

def end(self, input: str):
    if version("semantic-kernel").startswith("1."):
        raise ValueError(input)
    return input
"""
APP = f"""
import asyncio
from semantic_kernel import Kernel
from semantic_kernel.functions import KernelArguments
from semantic_kernel.planners import Plan
from plugin import P

kernel, plan = Kernel(), Plan(description="echo")
plugin = kernel.add_plugin(P(), "P")
plan.add_steps([plugin["echo"], plugin["end"]])
asyncio.run(plan.invoke(kernel, KernelArguments(**{ARGUMENTS!r})))
"""
VERSION = "from importlib.metadata import version"
PLAN = "<plan><function.P-echo/><function.P-end/></plan>"
CASE = 'plan: <plan><function.P-f/></plan>\nplugins: {P: "plugin.py:P"}\n'
SIDED = """
plan: <plan><function.P-f/></plan>
plugins:
  P: {old: {use: "plugin.py:P", with: {v: 1}}, modern: {use: "plugin.py:P", with: {v: 2}}}
"""


def plugin_with_v(folder, body, header=""):
    folder.plugin(f"v = 0\n{body}", header=header)
    file = folder.path / "plugin.py"
    file.write_text(file.read_text().replace("v = 0", "def __init__(self, v): self.v = v"))


def test_capture_writes_no_secret_and_its_case_runs_with_or_without_them(folder, monkeypatch):
    folder.plugin(ECHO, header=VERSION)
    folder.write("app.py", APP)
    done = folder.plandiff("capture", "-o", ".", "--", "app.py", env=ENVIRONMENT)
    assert done.returncode == 0, done.stderr
    written = (folder.path / "echo.yaml").read_text()
    assert re.findall("hush.{4}", written + done.stderr) == []
    assert all(kept in written for kept in ("westeurope", "theme=dark", "page=2", "Uid=app"))
    variables = re.findall(r"in arguments, expect; its variable is (\w+)", done.stderr)
    assert len(set(variables)) == len(ARGUMENTS) == 14

    as_written = folder.result(written)
    assert (as_written.old.status, as_written.problems) == ("completed", [])

    folder.plugin(ECHO.replace("print(text)", "print(pwd[::-1])"), header=VERSION)
    (mark,) = re.findall(r'pwd: "\[redacted:(\w+)\]', written)
    monkeypatch.setenv(f"PLANDIFF_SECRET_{mark}", 'a&b"real')
    filled = folder.result()
    assert (filled.old.output, filled.problems) == ('laer"b&a\n', [])
    assert "real" not in filled.model_dump_json()


def test_no_report_has_a_secret_or_a_path_of_this_machine(folder):
    folder.plugin(ECHO, header=VERSION)
    case = {"plan": PLAN, "plugins": {"P": "plugin.py:P"}, "runs": [{"arguments": ARGUMENTS}]}
    folder.write("case.yaml", json.dumps(case))
    formats = ["json", "junit", "markdown", "html"]
    options = [word for name in formats for word in (f"--{name}", f"report.{name}")]
    done = folder.plandiff("run", "case.yaml", *options, "--annotations", env=ENVIRONMENT)
    assert done.returncode == 1 and "::error" in done.stdout, done.stdout + done.stderr
    command = re.findall(r"more +plandiff (explain .*)", done.stdout)[0]
    explained = folder.plandiff(*shlex.split(command), env=ENVIRONMENT)
    assert explained.returncode == 1 and 'File "plugin.py"' in explained.stdout, explained.stderr
    reports = [(folder.path / f"report.{name}").read_text() for name in formats]
    for text in done.stdout, explained.stdout, *reports:
        assert re.findall("hush.{0,4}", text) == [] and str(folder.path) not in text
        assert "[redacted:" in text.replace("\\", "")
    assert "westeurope" in reports[0]


def test_secrets_are_compared_and_still_look_different(folder):
    body = "def f(self): s = SecretStr(f'hush-{self.v}'); print(s.get_secret_value()); return s"
    plugin_with_v(folder, body, header="from pydantic import SecretStr")
    result = folder.result(SIDED)
    assert result.verdict == "diverged" and "hush" not in result.model_dump_json()
    assert result.lead_difference().old != result.lead_difference().modern
    assert result.old.output == result.lead_difference().old + "\n"


def test_a_mark_in_expect_stands_for_a_secret_and_nothing_else(folder, monkeypatch):
    folder.plugin("def f(self, input: str): return input")
    runs = """
expect: {result: "Pwd=[redacted:PWD];"}
runs: [{arguments: {input: Pwd=hush-1;}}, {arguments: {input: Pwd=none;}}]
"""
    assert [result.verdict for result in folder.results(CASE + runs)] == ["same", "unmet"]
    monkeypatch.setenv("PLANDIFF_SECRET_PWD", "hush-2")
    assert [result.verdict for result in folder.results()] == ["unmet", "unmet"]


def test_a_variable_fills_the_plan_and_the_environment(folder, monkeypatch):
    folder.plugin(
        "def f(self, a: str): return f'{len(a)} {a == os.getenv(\"A\")}'", header="import os"
    )
    case = CASE.replace("P-f", 'P-f a="[redacted:A]"') + 'env: {A: "[redacted:A]"}'
    monkeypatch.setenv("PLANDIFF_SECRET_A", '<"&\n>')
    result = folder.result(case)
    assert (result.verdict, result.old.result) == ("same", "5 True")


def test_names_hold_no_secret_and_earlier_names_lead_to_them(folder):
    folder.plugin("def f(self): return 1")
    long = {"arguments": {"a": "x" * 29 + " hush-long-1", "pwd": "hush-long-1"}}
    named = [{"name": f"as hush-{n}", "arguments": {"pwd": f"hush-{n}"}} for n in (1, 2)]
    plain = {"arguments": {"key": "A-17"}}
    case = load_case(folder.write("case.yaml", f"{CASE}runs: {json.dumps([long, *named, plain])}"))
    names = [run.name for run in case.runs]
    assert "hush" not in str(names) and len(set(names)) == 4
    earlier = [name_from_content(long), "as hush-1", "as hush-2", name_from_content(plain)]
    assert "hush" in earlier[0] and earlier[3] == names[3]
    for target in "", " [process]":
        keys = [key + target for key in [*earlier, "gone"]]
        assert list(current_keys(case, keys).values()) == [n + target for n in [*names, "gone"]]


def test_a_name_with_a_secret_that_the_run_brought_to_light_can_be_picked(folder):
    folder.plugin("def f(self): return {'token': 'hush-1'}")
    result = folder.result(CASE + "runs: [{name: with hush-1}]")
    assert result.name == "with [redacted:TOKEN]"
    ((_, run),) = pick_runs(load_case(folder.path / "case.yaml"), result.name)
    assert run.name == "with hush-1"


def test_check_and_migrate_print_no_secret(folder):
    body = "def f(self, pwd: str = 'hush-' + version('semantic-kernel')): return pwd"
    folder.plugin(body, header=VERSION)
    folder.write("case.yaml", CASE.replace("P-f", f'P-f token="{"hush-1" * 9}"'))
    done = folder.plandiff("check", "case.yaml", "--json", "report.json")
    assert "[redacted:TOKEN" in done.stdout and "[redacted:PWD" in done.stdout, done.stdout
    assert "hush" not in done.stdout + done.stderr + (folder.path / "report.json").read_text()
    done = folder.plandiff("migrate", "case.yaml")
    assert "the flow holds a secret" in done.stderr and "hush" not in done.stderr


def test_probe_saves_the_cases_own_values_and_prints_none(folder):
    plugin_with_v(
        folder, "def f(self, input: str, dsn: str): return self.v * (not input) * dsn[4:]"
    )
    folder.write("case.yaml", SIDED + "arguments: {input: a, dsn: Pwd=hush-1}\n")
    done = folder.plandiff("probe", "case.yaml", "--no-faults", "--examples", "4", "--save")
    assert done.returncode == 1 and "hush" not in done.stdout + done.stderr, done.stdout
    _, added = load_case(folder.path / "case.yaml").runs
    assert added.arguments == {"input": "", "dsn": "Pwd=hush-1"}
    assert "hush" not in added.name


@pytest.mark.parametrize("order", [1, -1])
def test_one_runs_stub_does_not_change_its_siblings_flow(folder, order):
    folder.plugin("def words(self): return ['a', 'b']\ndef f(self, input): return input")
    runs = [{"name": "typo", "stubs": {"P-eff": {"returns": "x"}}}, {"name": "healthy"}][::order]
    case = CASE.replace("<plan>", "<plan><function.P-words/>") + f"runs: {json.dumps(runs)}"
    results = folder.results(case, preserve=frozenset(QUIRKS))
    assert {r.name: r.verdict for r in results} == {"typo": "error", "healthy": "same"}
