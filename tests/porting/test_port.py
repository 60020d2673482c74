"""`plandiff port` as a command: what it touches, what it refuses, and what it says."""

import json
import os
import re
import tomllib

import pytest
from labels import commit, git, notebook

from plandiff.environments.recipes import Recipe
from plandiff.errors import UsageError
from plandiff.porting import changes

OLD = 'import semantic_kernel as sk\n\nkernel = sk.Kernel()\nkernel.import_skill(object(), "P")\n'
PLANNING = """
    from semantic_kernel.planners import SequentialPlanner

    async def main(kernel):
        plan = await SequentialPlanner(kernel, "chat").create_plan("Shout")
        return await plan.invoke(kernel)
"""


def contents(app):
    files = (file for file in app.path.rglob("*") if ".git" not in file.parts and file.is_file())
    return {file: file.read_bytes() for file in files}


def test_it_writes_once_and_points_the_old_side_at_the_commit(app):
    app.write("main.py", OLD)
    app.write("plain.py", "import os, json\nprint( 'no SDK here' )")
    head, before = commit(app.path), contents(app)
    app.write("cases/new.yaml", "program: ../main.py")
    assert [file["file"] for file in app.port()["files"]] == [
        "main.py",
        "requirements.txt",
        "plandiff.toml",
    ]
    assert tomllib.loads(app.read("plandiff.toml")) == {
        "old": {"sdk": "0.5.1.dev0", "ref": head},
        "modern": {"requirements": "requirements.txt"},
    }
    assert contents(app)[app.path / "plain.py"] == before[app.path / "plain.py"]
    assert app.port()["files"] == []


def test_a_part_can_be_ported_later_against_the_same_commit(app):
    app.write("a.py", OLD)
    app.write("b/c.py", OLD)
    app.write("pyproject.toml", '# ours\n[tool.plandiff.old]\nrequirements = "requirements.txt"\n')
    first = commit(app.path)
    app.port("b")
    assert app.read("a.py") == OLD != app.read("b/c.py")
    commit(app.path)
    app.port()
    old = tomllib.loads(app.read("pyproject.toml"))["tool"]["plandiff"]["old"]
    assert old == {"requirements": [], "ref": first, "sdk": "0.5.1.dev0"}
    assert app.read("pyproject.toml").startswith("# ours\n")


@pytest.mark.parametrize("state", ["no git", "edited", "staged", "untracked", "read-only"])
def test_it_writes_all_files_or_none(app, state, monkeypatch):
    app.write("a.py", OLD)
    app.write("z.py", OLD)
    if state != "no git":
        commit(app.path)
    if state in ("edited", "staged", "untracked"):
        app.write("y.py" if state == "untracked" else "z.py", OLD + "# mine\n")
    if state == "staged":
        git(app.path, "add", ".")
    if state == "read-only":
        monkeypatch.setattr(os, "access", lambda file, _: os.path.basename(file) != "z.py")
    before = contents(app)
    message = {"no git": "git init", "read-only": "read-only"}.get(state, "uncommitted.*[yz].py")
    with pytest.raises(UsageError, match=message):
        app.port()
    assert contents(app) == before


def test_a_failure_in_the_middle_takes_back_what_was_written(tmp_path):
    (tmp_path / "a").write_text("old")
    (tmp_path / "folder/inner").mkdir(parents=True)
    olds = {"a": b"old", "new": None, "folder": None}
    with pytest.raises(UsageError):
        changes.write([changes.Change(tmp_path / k, v, b"new", ("", "")) for k, v in olds.items()])
    assert (sorted(os.listdir(tmp_path)), (tmp_path / "a").read_text()) == (["a", "folder"], "old")


def test_what_cannot_be_read_or_ported_is_listed(app):
    app.write("broken.py", "import semantic_kernel\ndef (")
    app.write("p/f/skprompt.txt", "Hi")
    app.write("p/f/config.json", "{")
    app.write("poetry.lock", '[[package]]\nname = "semantic-kernel"\nversion = "0.5.1.dev0"')
    app.write("main.py", OLD + "\nkernel.all_chat_services()\n")
    commit(app.path)
    for _ in range(2):
        left = {(item["file"], item["line"]) for item in app.port()["by_hand"]}
        assert left == {
            ("broken.py", 1),
            ("p/f/config.json", 1),
            ("poetry.lock", 1),
            ("main.py", 6),
        }
    assert app.read("main.py").count("TODO(port)") == 1


def test_a_value_is_followed_from_file_to_file(app):
    app.write("shop/__init__.py", "from semantic_kernel.core_skills.time_skill import TimeSkill")
    app.write("shop/setup.py", "from semantic_kernel import Kernel as K\ndef build(): return K()")
    app.write("shop/use.py", "def load(k): k.import_skill(object(), 'P')")
    app.write("main.py", "import shop.setup\nfrom shop import use\nuse.load(shop.setup.build())")
    commit(app.path)
    app.port()
    assert app.read("shop/use.py") == "def load(k): k.add_plugin(object(), 'P')"


@pytest.mark.long
def test_a_notebook_changes_only_in_the_cells_that_need_it(app):
    cells = [
        "# Title",
        "%pip install -q semantic-kernel==0.5.1.dev0 flask==2.0",
        "%%bash\nls -l",
        OLD,
    ]
    cells += [
        "%time x = 1\nfiles = !ls\nawait kernel.run_async(f, input_str='é')",
        "kernel.all_chat_services()",
    ]
    app.write("book.ipynb", json.dumps(json.loads(notebook(*cells)), indent=1, ensure_ascii=False))
    commit(app.path)
    (left,) = app.port()["by_hand"]
    cells[1] = cells[1].replace("0.5.1.dev0", "1.36.0 httpx")
    cells[3] = OLD.replace("import_skill", "add_plugin")
    cells[4] = cells[4].replace("run_async(f, input_str", "invoke(f, input")
    cells[5] = f"# TODO(port): {left['advice']}\n{cells[5]}"
    expected = json.loads(notebook(*cells))
    expected["cells"][5] |= {"cell_type": "code", "outputs": [], "execution_count": None}
    assert json.loads(app.read("book.ipynb")) == expected
    assert (left["cell"], left["line"]) == (6, 1) and "é" in app.read("book.ipynb")


PINS = {
    "requirements.txt": (
        "Semantic_Kernel[mongo] >=0.4,<0.5  # ours\r\nopenai==0.28.1\r\nflask==2.0\r\nnumpy>=1\r\n",
        "Semantic_Kernel[mongo]==1.36.0  # ours\r\nhttpx\r\n"
        "openai==OPENAI\r\nflask==2.0\r\nnumpy>=1\r\n",
    ),
    "pyproject.toml": (
        '[project]\ndependencies = [\n  "semantic-kernel==0.5.1.dev0",  # ours\n  "flask",\n]\n',
        '[project]\ndependencies = [\n  "semantic-kernel==1.36.0",  # ours\n'
        '  "flask",\n  "httpx",\n]\n',
    ),
    "web/pyproject.toml": (
        '[tool.poetry.dependencies]\nsemantic-kernel = {version = "^0.5.1.dev0"}\n',
        '[tool.poetry.dependencies]\nsemantic-kernel = {version = "1.36.0"}\nhttpx = "*"\n',
    ),
}


@pytest.mark.long
@pytest.mark.parametrize(
    "encoding",
    ["utf-16", *(pytest.param(e, marks=pytest.mark.sweep) for e in ("utf-8", "utf-8-sig"))],
)
def test_pins_move_and_the_files_keep_their_form(app, encoding):
    def saved(name, text):
        return text.encode(encoding if name.endswith(".txt") else "utf-8")

    (app.path / "web").mkdir()
    for name, (old, _) in PINS.items():
        (app.path / name).write_bytes(saved(name, old))
    commit(app.path)
    app.port(sdk="0.5.1")
    openai = re.search(r"(?m)^openai==(\S+)", Recipe("modern").shipped_lock)[1]
    for name, (_, new) in PINS.items():
        assert (app.path / name).read_bytes() == saved(name, new.replace("OPENAI", openai))


@pytest.mark.parametrize(
    ("plans", "flag", "form", "reason"),
    [
        ("aa", None, "flow", "2 captured runs agree"),
        ("ab", None, "function-calling", "have different plans"),
        ("", None, "function-calling", "no run of it is captured"),
        ("aa", "function-calling", "function-calling", "--planner says so"),
        ("ab", "flow", None, "a flow needs one plan"),
    ],
)
def test_the_evidence_or_the_flag_chooses_the_planners_form(app, plans, flag, form, reason):
    app.write("requirements.txt", "semantic-kernel==0.9.6b1")
    app.write("main.py", PLANNING)
    app.write("chart.yaml", "plan: {{ .Values.plan")
    app.plugin("def a(self): return 'a'\ndef b(self): return 'b'")
    for number, name in enumerate(plans):
        plan = f"<plan><function.P-{name}/></plan>"
        app.write(f"{number}.yaml", f"goal: Shout\nplan: {plan}\nplugins: {{P: plugin.py:P}}")
    data = app.port(write=False, planner=flag)
    assert [choice["form"] for choice in data["planners"]] == [form] * bool(form)
    assert reason in str(data["planners"] or data["by_hand"])
    assert ("-    plan = await" in data["files"][0]["diff"]) == bool(form)


def test_the_command_prints_a_diff_with_no_secret_and_no_escape_code(app):
    key = "sk-" + "a1B2c3D4" * 2 + "e5F6T3BlbkFJ" + "g7H8" * 5
    app.write("main.py", OLD + f'KEY = "{key}"  # \x1b[2J\nkernel.all_chat_services()\n')
    before = contents(app)
    done = app.plandiff("port", "--json", "../port.json")
    assert (done.returncode, contents(app)) == (1, before)
    assert '+kernel.add_plugin(object(), "P")' in done.stdout and "git init" in done.stdout
    assert re.search("by hand  main.py:6: .* no attribute `all_chat_services`", done.stdout)
    written = app.read("../port.json")
    assert json.loads(written)["format"] == 1
    assert key not in done.stdout + written and "\x1b" not in done.stdout


@pytest.mark.parametrize("terms", [400, 2500])
def test_code_that_is_too_deep_is_listed_and_the_rest_is_ported(app, terms):
    app.write("deep.py", OLD + " + ".join(["'a'"] * terms))
    app.write("main.py", OLD)
    data = app.port(write=False)
    assert {leftover["file"] for leftover in data["by_hand"]} == {"deep.py"}
    assert "main.py" in [file["file"] for file in data["files"]]
