"""The rules on the real SDKs' contracts, and where their findings point."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from plandiff.cases.loading import load_suite
from plandiff.checks.review import findings_for_run, review
from plandiff.checks.rules import RULES
from plandiff.errors import MistakesError
from plandiff.gate.main import Gate
from plandiff.gate.options import Options

PLUGIN = """
def up(self, input: str) -> str: return input.upper()
def tag(self, input: str, prefix: str = "-") -> str: return prefix + input
def say(self, text: str) -> str: return text
def flag(self, on: bool = False) -> str: return str(on)
def sign(self, name: Annotated[str | None, "who"] = None) -> str: return str(name)
def page(self, size: int | None = None) -> str: return str(size)
def zero(self) -> int: return 0
def pair(self) -> dict: return {"a": 1, "b": 2}
def former(self) -> str:
    "Deprecated: use up."
def sweep(self) -> str:
    "Lists the deprecated products."
"""
HEADER = "from typing import Annotated\nfrom typing_extensions import deprecated"
PLUGINS = "plugins: {P: 'plugin.py:P'}\n"
SAVE = '<P-up setContextVariable="X"/>'


def case_of(steps, rest=""):
    return f"{PLUGINS}plan: |\n  <plan>{steps.replace('<P', '<function.P')}</plan>\n{rest}"


def reviewed(folder, case, plugin=PLUGIN):
    folder.plugin(plugin, header=HEADER)
    with closing(Gate(folder.pool, Options())) as gate:
        return review(load_suite([folder.write("case.yaml", case)]).cases, gate.tasks.describe)


def faults(result):
    return [*result.of("error"), *result.of("warning")]


@pytest.mark.parametrize(
    ("steps", "arguments", "rule"),
    [
        ('<P-up input="$INPUT"/>', "{input: a}", None),
        ('<P-up input="a"/>', "{}", None),
        (SAVE + '<P-up input="$X"/>', "{}", None),
        ('<P-say text="$WHO owes $5"/>', "{WHO: a}", None),
        ("<P-say text='{\"$ref\": 1}'/>", "{}", None),
        ("<P-say/>", "{text: a}", None),
        ('<P-say text="$text"/>', "{text: a}", None),
        ('<P-up appendToResult="R"/><P-say text="$R"/>', "{}", None),
        ("<P-sweep/>", "{}", None),
        ("<P-former/>", "{}", "deprecated-function"),
        ("<P-nope/>", "{}", "unknown-function"),
        ('<P-up input="a"/>', "{input: b}", "input-ignored"),
        (SAVE + '<P-up/><P-up input="$X"/>', "{}", "input-ignored"),
        ('<P-up input="$WHO"/>', "{WHO: a}", "unexpanded-variable"),
        ('<P-say text="$INPUT"/>', "{input: a}", "unexpanded-variable"),
        ('<P-tag prefx="a"/>', "{}", "unknown-attribute"),
        ('<P-say text="$X"/>' + SAVE, "{}", "undefined-variable"),
        (SAVE + '<P-say text="$X[0]"/>', "{}", "indexed-variable"),
        (SAVE * 2, "{}", "variable-set-twice"),
        (SAVE * 2 + '<P-say text="$X"/>', "{}", "stale-variable"),
        ('<P-up setContextVariable="text"/><P-say text="a"/>', "{}", "variable-overrides-plan"),
        ('<P-say text="a"/>', "{text: b}", "caller-overrides-plan"),
        ('<P-up appendToResult="A"/><P-up appendToResult="B"/>', "{}", "lost-result"),
        ('<P-flag on="False"/>', "{}", "false-is-true"),
        ("<P-say/>", "{}", "unsupplied-parameter"),
        ("<P-page/>", "{}", "unsupplied-parameter"),
        ("<P-sign/>", "{}", "omitted-as-none"),
    ],
)
def test_a_plan_breaks_one_rule_or_none(folder, steps, arguments, rule):
    result = reviewed(folder, case_of(steps, f"arguments: {arguments}"))
    assert [finding.rule for finding in faults(result)] == [rule] * bool(rule)
    assert result.exit_code() == int(bool(rule) and RULES[rule].severity == "error")


@pytest.mark.parametrize(
    ("name", "remedy"), [("P.up", "Write P-up."), ("P-tagg", "P-tag?"), ("P-xyz", "Correct")]
)
def test_the_nearest_name(folder, name, remedy):
    (finding,) = faults(reviewed(folder, case_of(f"<{name}/>")))
    assert remedy in finding.remedy


@pytest.mark.parametrize(
    ("plan", "place"),
    [
        ('plan: |\n  <plan>\n   <function.P-say text="&"/></plan>', "case.yaml:4:27"),
        ("plan: <plan><function.P-no/></plan>", "case.yaml:2"),
        ('plan: "<plan>\\n\\n<function.P-no/></plan>"', "case.yaml:2"),
        ("plan_file: plan.xml", "plan.xml:3"),
    ],
)
def test_a_finding_points_at_its_line(folder, plan, place):
    folder.write("plan.xml", "<plan>\n\n<function.P-no/></plan>")
    (finding,) = faults(reviewed(folder, PLUGINS + plan))
    assert str(finding.location).endswith(place)


def test_a_finding_is_said_once_and_an_edits_own_at_its_run(folder):
    runs = "runs:\n- name: a\n- name: b\n- edits: [{insert: <function.P-no/>, after: 0}]"
    found = faults(reviewed(folder, case_of("<P-say/>", runs)))
    assert [(f.rule, f.location.line) for f in found] == [
        ("unsupplied-parameter", 3),
        ("unknown-function", 7),
    ]


def test_contracts_that_differ(folder):
    folder.plugin("def tag(self, input: int, prefix: str = '+', n: int = 1): ...", name="new.py")
    sides = "{old: 'plugin.py:P', modern: 'new.py:P'}"
    result = reviewed(folder, case_of("<P-tag/><P-up/>").replace("'plugin.py:P'", sides))
    assert [finding.message for finding in faults(result)] == [
        "P-up exists on the old side only",
        "P-tag, old -> modern: input is str -> int; prefix defaults to '-' -> '+'; n is added",
    ]


def test_the_deprecated_decorator(folder):
    plugin = "def up(self): ...\nup = deprecated('use tag')(up)"
    (finding,) = faults(reviewed(folder, case_of("<P-up/>"), plugin))
    assert finding.message == "P-up is deprecated: use tag"


def test_advice_never_fails(folder):
    plugin = "".join(f"def f{n}(self): ...\n" for n in range(20)) + "def g(self, rows: dict): ..."
    result = reviewed(folder, case_of("<P-f0/>"), plugin)
    advised = {finding.rule for finding in result.of("advice")}
    assert advised >= {"no-description", "nested-parameter", "too-many-functions", "no-fallback"}
    assert result.exit_code() == 0


@pytest.mark.parametrize(("old", "modern", "code"), [("Gone", "P", 3), ("P", "Gone", 1)])
def test_code_that_does_not_load(folder, old, modern, code):
    sides = f"{{old: 'plugin.py:{old}', modern: 'plugin.py:{modern}'}}"
    assert reviewed(folder, case_of("<P-up/>").replace("'plugin.py:P'", sides)).exit_code() == code


def test_rules_can_be_switched_off(folder):
    folder.write("plandiff.toml", '[check]\ndisable = ["unsupplied-parameter"]')
    assert faults(reviewed(folder, case_of("<P-say/>"))) == []
    folder.write("plandiff.toml", '[check]\ndisable = ["no-step"]')
    with pytest.raises(MistakesError, match=r"(?s)toml:2.*no rule 'no-step'.*'no-steps'"):
        reviewed(folder, case_of("<P-say/>"))


@pytest.mark.parametrize(
    ("steps", "rules"),
    [
        ("<P-zero/><P-tag/>", ["lost-value"]),
        ("<P-pair/><P-tag/>", ["lost-value"]),
        ('<P-zero/><P-say text="a"/>', []),
        ('<P-flag on="false"/>', ["false-is-true"]),
        ('<P-say text="&"/>', ["rejected-plan"]),
        ('<P-say text="a"/><P-up input="b"/>', []),
    ],
)
def test_notes_tell_what_no_difference_does(folder, steps, rules):
    folder.plugin(PLUGIN, header=HEADER)
    result = folder.result(case_of(steps))
    (case,) = load_suite([folder.path / "case.yaml"]).cases
    with closing(Gate(folder.pool, Options())) as gate:
        assert [
            f.rule for f in findings_for_run(case, case.runs[0], result, gate.tasks.describe)
        ] == rules


def test_the_command_reports_and_runs_no_step(folder):
    folder.plugin(f"def up(self): open({str(folder.path / 'ran')!r}, 'w').close()")
    folder.write("case.yaml", case_of('<P-up x="[/bold]"/>'))
    done = folder.plandiff("check", ".", "--json", "out.json")
    report = json.loads((folder.path / "out.json").read_text())
    assert (done.returncode, report["format"]) == (1, 1)
    assert "case.yaml:3  unknown-attribute" in done.stdout
    assert 'x="[/bold]"' in done.stdout
    assert report["findings"][0]["rule"] == "unknown-attribute"
    assert not (folder.path / "ran").exists()


def test_the_manual_lists_every_rule():
    manual = (Path(__file__).parents[2] / "docs" / "plans.md").read_text(encoding="utf-8")
    assert [n for n, rule in RULES.items() if f"| `{n}` | {rule.severity} |" not in manual] == []
