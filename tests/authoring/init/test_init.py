from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from plandiff.authoring.init.plan_files import write_cases
from plandiff.authoring.init.sources import CORE_PLUGINS
from plandiff.authoring.init.starter import write_starter
from plandiff.cases.loading import load_case
from plandiff.cli.init import init
from plandiff.errors import UsageError

SHOUT = "def shout(self, input: str) -> str: return input.upper()"


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scaffold(folder, steps, *options):
    plan = folder.write("plans/case.xml", f"<plan>{steps}</plan>")
    (outcome,) = write_cases([plan], options, Path())
    return outcome


def plugins():
    found = load_case(Path("case.yaml")).runs[0].old.plugins
    return {name: (Path(p.use.location).name, p.use.name) for name, p in found.items()}


def test_the_starter_passes_and_its_commented_run_diverges(folder):
    write_starter(Path())
    text = Path("starter.yaml").read_text().replace("  # - ", "  - ").replace("  #   ", "    ")
    assert [result.verdict for result in folder.results(text)] == ["same", "diverged"]
    with pytest.raises(UsageError, match="exists already"):
        write_starter(Path())


def test_a_case_from_a_plan_passes_and_no_code_was_imported(folder):
    folder.plugin("def hello(self) -> str: return ' hi '")
    folder.write("app.py", "open('imported', 'w')")
    outcome = scaffold(folder, "<function.Greeter-hello/><function.text-trim/>")
    assert outcome.todos == []
    assert not Path("imported").exists()
    result = folder.result()
    assert (result.verdict, result.old.result) == ("same", "hi")


def test_every_listed_core_function_exists_on_the_old_side(folder):
    sources = [source for source in CORE_PLUGINS if not source.required]
    steps = "".join(f"<function.{s.name}-{f}/>" for s in sources for f in sorted(s.functions))
    assert scaffold(folder, steps).todos == []
    stubs = ", ".join(f"{s.name}-{f}: {{returns: 1}}" for s in sources for f in s.functions)
    old = folder.result(Path("case.yaml").read_text() + f"stubs: {{{stubs}}}\n").old
    assert len(old.steps) == steps.count("<")


def test_several_candidates_are_named_and_none_is_chosen(folder):
    folder.plugin(SHOUT, "a.py")
    folder.plugin(SHOUT, "b.py")
    (todo,) = scaffold(folder, "<function.Loud-shout/>").todos
    assert "--plugin Loud=a.py:P or --plugin Loud=b.py:P" in todo
    assert plugins() == {}
    assert todo in Path("case.yaml").read_text()


@pytest.mark.parametrize(
    "app",
    [
        "from b import P\nkernel.add_plugin(P(), 'Loud')",
        "from b import P as Q\nq = Q()\nkernel.add_plugin(plugin=q, plugin_name='Loud')",
    ],
)
def test_the_projects_own_call_settles_it(folder, app):
    folder.plugin(SHOUT, "a.py")
    folder.plugin(SHOUT, "b.py")
    folder.write("app.py", app)
    assert scaffold(folder, "<function.Loud-shout/>").todos == []
    assert plugins() == {"Loud": ("b.py", "P")}


def test_an_option_beats_what_is_found(folder):
    folder.plugin(SHOUT)
    scaffold(folder, "<function.P-shout/>", "P=shop.text:Loud")
    assert plugins() == {"P": ("shop.text", "Loud")}


def test_prompt_folders_and_memory_are_found(folder):
    folder.write("prompts/Writer/Poem/skprompt.txt", "{{$input}}")
    folder.write("prompts/Editor/a.yaml", "name: Trim\ntemplate: x")
    folder.write(".venv/Writer/Poem/skprompt.txt", "")
    steps = "<function.Writer-Poem/><function.Editor-Trim/><function.TextMemory-recall/>"
    assert scaffold(folder, steps).todos == []
    assert plugins() == {"Writer": ("Writer", ""), "Editor": ("Editor", "")}
    assert load_case(Path("case.yaml")).runs[0].memory.plugin == "TextMemory"


def test_what_is_left_to_add_is_named(folder):
    folder.plugin(SHOUT, "base.py")
    folder.write("shop.py", "class Shop(P):\n  def __init__(self, kernel, db, size=1): ...")
    steps = '<function.Shop-shout a="$WHO $5" setContextVariable="X"/><function.Db-save a="$X"/>'
    outcome = scaffold(folder, steps)
    assert 'Shop: {use: "shop.py:Shop", with: {db: ...}}' in outcome.todos[0]
    assert "--plugin Db=FILE.py:CLASS" in outcome.todos[1]
    assert outcome.notes == ["A run must supply $WHO. Write arguments: {WHO: ...}"]


def test_plugins_in_the_settings_are_not_replaced(folder):
    folder.write("plandiff.toml", 'plugins = {Loud = "shop:Loud"}')
    assert scaffold(folder, "<function.Loud-shout/>").todos == []
    assert plugins() == {"Loud": ("shop", "Loud")}


@pytest.mark.parametrize("option", ["P", "P=", "a-b=m:C", "P=gone.py:C", "P=gone", "P=a.py"])
def test_a_bad_option_writes_nothing(folder, option):
    with pytest.raises(UsageError, match="--plugin"):
        scaffold(folder, "<function.P-shout/>", option)
    assert not Path("case.yaml").exists()


@pytest.mark.parametrize("options", [["a-b=api.json"], ["P=api.json", "P=api.json"]])
def test_an_openapi_option_is_checked_like_any_other(folder, options):
    folder.write("api.json", '{"openapi": "3.0.0", "paths": {}}')
    with pytest.raises(UsageError, match="--plugin"):
        scaffold(folder, "<function.P-shout/>", *options)


def test_the_command_reports_each_plan_and_overwrites_nothing(folder):
    for name in "a/p", "b/p", "taken":
        folder.write(f"plans/{name}.xml", "<plan><function.text-trim/></plan>")
    folder.write("plans/bad.xml", '<plan><function.text-trim input="a & b"/></plan>')
    folder.write("plans/pom.xml", "<project/>")
    taken = folder.write("cases/taken.yaml", "mine")
    app = typer.Typer()
    app.command()(init)
    first, second = (CliRunner().invoke(app, ["plans"]) for _ in range(2))
    assert first.exit_code == 2
    assert "the old parser rejects it at line 1" in first.output
    assert "Unfinished: 2 of 4" in first.output
    assert (first.output.count("wrote "), second.output.count("kept ")) == (2, 2)
    assert load_case(Path("cases/b/p.yaml")).source.file == Path("plans/b/p.xml")
    assert taken.read_text() == "mine"


SKILL = """
    from semantic_kernel.skill_definition import sk_function
    class LoudSkill:
        @sk_function(name="shout")
        def say(self, input: str) -> str: return input.upper()
"""


def test_an_early_skill_is_found_and_paired_with_its_port_once_there_is_one(folder):
    folder.write("skills.py", SKILL)
    folder.write("app.py", "from skills import LoudSkill\nkernel.import_skill(LoudSkill(), 'Say')")
    outcome = scaffold(folder, "<function.Say.shout/>")
    assert (plugins(), outcome.todos) == ({"Say": ("skills.py", "LoudSkill")}, [])
    assert any("once it is ported" in note for note in outcome.notes)

    Path("case.yaml").unlink()
    port = folder.plugin(SHOUT, "port.py")
    port.write_text(port.read_text().replace("class P", "class LoudPlugin"))
    scaffold(folder, "<function.Say.shout/>")
    assert plugins() == {"Say": ("skills.py", "LoudSkill")}
    assert load_case(Path("case.yaml")).runs[0].modern.plugins["Say"].use.name == "LoudPlugin"


@pytest.mark.parametrize(
    ("planner", "reply"),
    [
        ("basic", '{"input": "a", "subtasks": [{"function": "P.shout"}]}'),
        ("action", '{"plan": {"function": "P.shout", "parameters": {"input": "a"}}}'),
    ],
)
def test_a_json_plan_gets_its_planner_and_other_json_is_passed_over(folder, planner, reply):
    folder.plugin(SHOUT)
    folder.write("plans/package.json", '{"plan": "gold"}')
    assert len(list(write_cases([folder.write("plans/case.json", reply).parent], (), Path()))) == 1
    assert load_case(Path("case.yaml")).runs[0].planner == planner
    result = folder.result()
    assert (result.verdict, result.old.result) == ("same", "A")
