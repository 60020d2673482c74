"""Loading a project as it stands."""

import os
import subprocess
import textwrap

from plandiff.cases.project import SIDES
from plandiff.environments.interpreters import Recipe, find_ready

FIND = "from importlib import util"
PLAN = "plan: <plan><function.P-f/></plan>\narguments: {input: abc}\n"
CASE = PLAN + 'plugins: {P: "plugin.py:P"}\n'


def agreed(result):
    assert result.verdict == "same", (result.problems, result.differences)
    return result.modern.result


def test_a_package_imports_its_own_modules(folder):
    folder.write("plandiff.toml", 'pythonpath = ["src"]')
    folder.write("src/shop/__init__.py", "")
    folder.write("src/shop/rates.py", "VAT = 20")
    header = "import shop.rates\nfrom .rates import VAT"
    folder.plugin("def f(self): return VAT + shop.rates.VAT", "src/shop/till.py", header)
    for reference in ("shop.till:P", "src/shop/till.py:P"):
        assert agreed(folder.result(PLAN + f'plugins: {{P: "{reference}"}}')) == "40"


def test_a_folder_holds_python_files_and_both_kinds_of_prompt(folder):
    folder.plugin("def f(self, input: str): return input.upper()", "my-skills/text.py")
    folder.write("my-skills/one/skprompt.txt", "One {{$input}}")
    folder.write("my-skills/one/config.json", '{"description": "one"}')
    folder.write("my-skills/two.yaml", "name: two\ndescription: two\ntemplate: Two {{$input}}")
    result = folder.result("""
        plan: <plan><function.P-f/><function.P-one/><function.P-two/></plan>
        plugins: {P: my-skills}
        arguments: {input: abc}
        model: {replies: [{match: One ABC, reply: first}, {match: Two first, reply: second}]}
        compare: {ignore: settings}
    """)
    assert agreed(result) == "second"


def test_a_factory_takes_arguments_and_the_users_kernel(folder):
    file = folder.plugin("def f(self): return self.text", header="import semantic_kernel")
    factories = """
        def build():
            kernel = semantic_kernel.Kernel()
            kernel.add_plugin(P(), "Own")
            return kernel
        async def make(owner, size):
            plugin = P()
            plugin.text = repr((list(owner.plugins), size))
            return plugin
    """
    file.write_text(file.read_text() + textwrap.dedent(factories))
    plugins = 'plugins: {P: {use: "plugin.py:make", with: {owner: $kernel, size: 3}}}'
    assert agreed(folder.result(f"{PLAN}kernel: plugin.py:build\n{plugins}")) == "(['Own'], 3)"


def test_each_side_can_have_its_own_plugin(folder):
    folder.plugin("def f(self): return 'before'", "a.py")
    folder.plugin("def f(self): return 'after'", "b.py")
    result = folder.result(PLAN + 'plugins: {P: {old: "a.py:P", modern: "b.py:P"}}')
    assert (result.old.result, result.modern.result) == ("before", "after")
    assert result.causes() == ["function-changed"]


def test_an_import_that_has_gone_from_the_modern_sdk_is_a_finding(folder):
    folder.plugin("def f(self): return 'ok'", header="import semantic_kernel.planners")
    result = folder.result(CASE)
    assert (result.verdict, result.causes()) == ("diverged", ["plugin-load"])
    assert result.old.result == "ok"
    assert "semantic_kernel.planners" in result.modern.error.message


def test_what_is_opened_at_import_belongs_to_one_run(folder):
    header = """
        import os, sqlite3, time
        database = sqlite3.connect(os.environ["DB"])
        database.execute("CREATE TABLE once (at)")
        STARTED = time.time()
    """
    folder.plugin("def f(self): return f'{os.listdir()} {STARTED}'", header=header)
    runs = "clock: 2001-09-09T01:46:40\nenv: {DB: a.db}\nruns: [{name: a}, {name: b}]"
    assert list(map(agreed, folder.results(CASE + runs))) == ["['a.db'] 1000000000.0"] * 2


def test_nothing_is_written_into_the_users_folder(folder):
    folder.write("helper.py", "")
    folder.write("notes.txt", "mine")
    folder.plugin("def f(self): return open('notes.txt', 'a').write('!')", header="import helper")
    assert agreed(folder.result(CASE + "files: [notes.txt]")) == "1"
    left = {path.name for path in folder.path.rglob("*")}
    assert left == {"case.yaml", "helper.py", "notes.txt", "plugin.py"}
    assert (folder.path / "notes.txt").read_text() == "mine"


def test_an_edit_that_keeps_a_files_size_and_time_is_not_hidden_by_its_pyc(folder):
    helper = folder.write("helper.py", "WORD = 'before'")
    folder.plugin("def f(self): return helper.WORD", header="import helper")
    assert agreed(folder.result(CASE)) == "before"
    for side in SIDES:
        subprocess.run([find_ready(Recipe(side)), "-m", "py_compile", helper], check=True)
    saved = helper.stat().st_mtime_ns
    helper.write_text("WORD = 'edited'")
    os.utime(helper, ns=(saved, saved))
    assert agreed(folder.result(CASE)) == "edited"


def test_files_with_the_same_text_are_still_two_files(folder):
    for name in ("a.py", "b.py"):
        folder.plugin("def f(self): return self.f.__code__.co_filename[-4:]", name)
        assert agreed(folder.result(PLAN + f'plugins: {{P: "{name}:P"}}')) == name


def test_a_module_that_is_added_to_a_long_unchanged_folder_is_found(folder):
    folder.plugin("def f(self): return str(bool(util.find_spec('late')))", header=FIND)
    # Enough runs that the worker lists the folder for some of them.
    folder.write("case.yaml", CASE + f"runs: {[{'name': f'r{n}'} for n in range(20)]}")
    os.utime(folder.path, (0, 0))
    assert set(map(agreed, folder.results())) == {"False"}
    folder.write("late.py", "")
    assert set(map(agreed, folder.results())) == {"True"}


def test_preload_imports_before_the_run(folder):
    folder.plugin("def f(self): return str('time_machine' in sys.modules)", header="import sys")
    folder.write("case.yaml", CASE + "runs: [{name: a}, {name: b}]")
    assert list(map(agreed, folder.results())) == ["False", "False"]
    folder.write("plandiff.toml", "preload = ['time_machine']")
    assert list(map(agreed, folder.results())) == ["True", "True"]


def test_the_kernel_may_be_an_instance(folder):
    lines = "from semantic_kernel import Kernel\nfrom plugin import P\nkernel = Kernel()"
    folder.write("setup.py", f"{lines}\nkernel.add_plugin(P(), 'P')")
    folder.plugin("def f(self): return 'x'")
    assert (
        agreed(folder.result("plan: <plan><function.P-f/></plan>\nkernel: setup.py:kernel")) == "x"
    )
