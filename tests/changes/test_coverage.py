"""Which changed lines ran, on the real SDKs."""

import json

import pytest
from junitparser import JUnitXml
from labels import PLAN, git, notebook

HEAD = "import asyncio, os, sys\nfrom labels import build, explicit\n"
BRANCHES = f"""{HEAD}text = "a"  # becomes: text = 'a'
if (label := asyncio.run(explicit(text))) and sys.argv[1] == "loud":
    print(label.upper())  # becomes: print(str.upper(label))
elif sys.argv[1] == "soft":
    print(label.lower())  # becomes: print(str.lower(label))
else:
    print(label)  # becomes: print(1 / 0)
"""
TWO_RUNS = "program: ../main.py\nruns: [{name: loud, args: [loud]}, {name: soft, args: [soft]}]"
ONE_RUN = "program: ../main.py\nruns: [{}]"


def listed(done):
    return [(item["file"], item["lines"]) for item in done.report["unseen"]]


def test_a_line_that_no_run_reached_is_in_every_report(app):
    app.commit({"main.py": BRANCHES}, TWO_RUNS)
    files = "--junit=../j.xml", "--markdown=../m.md"
    done = app.run(*files, "--annotations", env={"GITHUB_WORKSPACE": str(app.path)})
    assert done.returncode == 0
    (item,) = done.report["unseen"]
    expected = {"side": "modern", "kind": "code", "file": "main.py", "lines": [9]}
    assert item.items() >= (expected | {"detail": "changed, and no run reached it"}).items()
    for text in (done.stdout, *((app.path.parent / n).read_text() for n in ("j.xml", "m.md"))):
        assert "changed lines: 3 of 4 ran\n" in text
        assert "main.py:9: changed" in text and "line 6 was never false" in text
    assert "::warning file=main.py,line=9,endLine=9," in done.stdout


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (["--min-coverage=75"], 0, "3 of 4 ran"),
        (["--min-coverage=75.1"], 1, "75% of the changed lines ran, and --min-coverage is 75.1"),
        (["--unseen=fail"], 1, "`unseen` is `fail`"),
        (["-k", "loud"], 0, "2 of 4 ran (partial"),
        (["-k", "loud", "--min-coverage=75"], 1, "50%"),
    ],
)
def test_it_fails_the_gate_when_asked_to(app, options, code, said):
    app.commit({"main.py": BRANCHES}, TWO_RUNS)
    done = app.run(*options, "--junit=../j.xml")
    assert (done.returncode, said in done.words) == (code, True), done.stdout
    assert JUnitXml.fromfile(str(app.path.parent / "j.xml")).failures == code


def test_the_setting_fails_the_whole_suite_and_not_one_of_its_cases(app):
    app.commit({"main.py": BRANCHES}, TWO_RUNS, 'unseen = "fail"\n[old]')
    app.folder.write("cases/other.yaml", "program: ../main.py\nargs: [loud]\nruns: [{}]")
    assert app.run().returncode == 1
    one = app.run(path="cases/other.yaml")
    assert (one.returncode, "(partial" in one.words) == (0, True)


def test_a_share_needs_a_commit(folder):
    folder.write("case.yaml", f"plan: '{PLAN}'")
    done = folder.plandiff("run", "case.yaml", "--min-coverage=1")
    assert (done.returncode, "--old-ref" in done.stderr) == (2, True)


def test_shards_are_joined_and_only_the_whole_is_judged(app):
    app.commit({"main.py": BRANCHES}, TWO_RUNS)
    for shard in (1, 2):
        done = app.run(f"--shard={shard}/2", "--min-coverage=80")
        assert (done.returncode, "2 of 4 ran (partial" in done.words) == (0, True)
        (app.path / f"{shard}.json").write_text(json.dumps(done.report))
    merged = app.folder.plandiff("report", "1.json", "2.json")
    assert (merged.returncode, "changed lines: 3 of 4 ran\n" in merged.stdout) == (1, True)
    assert "line 6 was never false" in merged.stdout and "main.py:7" not in merged.stdout
    assert app.folder.plandiff("report", "1.json", "2.json", "--min-coverage=75").returncode == 0


ELSEWHERE = f"""{HEAD}import multiprocessing, subprocess, threading

def in_a_thread():
    print(1)  # becomes: print(+1)

def in_a_fork():
    print(2)  # becomes: print(+2)

def never():  # pragma: no cover
    print(3)  # becomes: print(+3)

asyncio.run(explicit("a"))
for start, target in (threading.Thread, in_a_thread), (multiprocessing.Process, in_a_fork):
    work = start(target=target)
    work.start()
    work.join()
subprocess.run([sys.executable, "child.py"])
os._exit(0)  # becomes: os._exit(int())
print(4)  # becomes: print(+4)
"""


def test_threads_children_and_a_sudden_exit_count_and_a_pragma_is_honoured(app):
    app.commit({"main.py": ELSEWHERE, "child.py": "print(5)  # becomes: print(+5)"}, ONE_RUN)
    done = app.run()
    assert "changed lines: 4 of 5 ran" in done.stdout
    assert (listed(done), "no run got past line 20" in done.words) == ([("main.py", [21])], True)


@pytest.mark.sweep
def test_a_python_before_3_12_measures_the_same(app):
    app.commit({"main.py": ELSEWHERE, "child.py": "print(5)  # becomes: print(+5)"}, ONE_RUN)
    done = app.run("--python=3.11")
    assert done.report["runs"][0]["modern"]["python"].startswith("3.11")
    assert ("4 of 5 ran" in done.stdout, listed(done)) == (True, [("main.py", [21])])


def test_new_files_count_but_not_what_is_ignored_left_out_moved_or_only_saved_again(app):
    files = {
        "main.py": f"{HEAD}asyncio.run(explicit('a'))",
        "tool.py": "x = 1\ny = 2\n",
        "a.py": "z = 1",
    }
    app.commit(files | {".gitignore": "build/"}, ONE_RUN, 'leave_out = ["scripts"]\n[old]')
    for name in ("new.py", "build/b.py", "scripts/s.py", "env/lib/e.py"):
        app.folder.write(name, "import os\n\nprint(os)\n")
    app.folder.write("env/pyvenv.cfg", "")
    (app.path / "tool.py").write_bytes(b"\xef\xbb\xbfx = 1\r\ny = 2\r\n")
    git(app.path, "mv", "a.py", "moved.py")
    done = app.run()
    assert (listed(done), "0 of 2 ran" in done.stdout) == ([("new.py", [1, 3])], True)


def test_another_project_of_the_repository_counts_only_where_it_is_loaded(app):
    uses = f"import sys\nsys.path.append({str(app.path / 'lib')!r})\n"
    files = {
        "lib/used.py": "def f():\n    return 1  # becomes: return 2",
        "lib/other.py": "x = 1  # becomes: x = 2",
        "shop/labels.py": (app.path / "labels.py").read_text(),
        "shop/flows.py": f"{uses}async def flow(kernel, arguments):\n    import used\n",
    }
    app.commit(files)
    ref = (app.path / "plandiff.toml").read_text()
    app.folder.write("shop/plandiff.toml", ref)
    case = f"plan: '{PLAN}'\nplugins: {{Text: 'labels.py:Text'}}\nflow: {{modern: 'flows.py:flow'}}"
    app.folder.write("shop/case.yaml", case)
    assert listed(app.run(path="shop")) == [("lib/used.py", [2])]


def test_a_stubbed_body_and_a_function_that_no_plan_called_are_named(app):
    labels = (app.path / "labels.py").read_text()
    labels = labels.replace("input.upper()", "input.upper()  # becomes: return 1 / 0")
    labels = labels.replace("prefix + input", "prefix + input  # becomes: return 1 / 0")
    case = """
        plan: <plan><function.Text-upper/></plan>
        plugins: {Text: "../labels.py:Text"}
        arguments: {input: a}
        stubs: {Text-upper: {returns: A}}
    """
    app.commit({"labels.py": labels}, case)
    done = app.run()
    assert done.returncode == 0, done.stdout + done.stderr
    stubbed, uncalled = (item["hint"] for item in done.report["unseen"])
    assert "`upper` is stubbed" in stubbed and "called the kernel function `tag`" in uncalled


def test_a_changed_prompt_counts_once_a_run_has_used_it(app):
    main = f"""{HEAD}kernel = build()
prompts = kernel.add_plugin(plugin_name="Used", parent_directory="prompts")
print(asyncio.run(kernel.invoke(prompts["called"])), len(open("own_prompt.txt").read()) > 0)
"""
    files = {"main.py": main, "own_prompt.txt": "a  # becomes: b", "notes.txt": "a  # becomes: b"}
    for name in ("Used/called", "Used/idle", "Unused/called"):
        files[f"prompts/{name}/skprompt.txt"] = "Say hi"
        files[f"prompts/{name}/config.json"] = "{}  # becomes: { }"
    app.commit(files, ONE_RUN + "\ncompare: {ignore: settings}")
    done = app.run()
    assert [(item["file"], item["detail"]) for item in done.report["unseen"]] == [
        ("prompts/Unused/called/config.json", "changed, and no run loaded it"),
        ("prompts/Used/idle/config.json", "changed, and no run called it"),
    ]
    assert (done.returncode, "0 of 0 ran" in done.stdout) == (0, True), done.stdout


@pytest.mark.long
def test_notebook_cells_count_line_by_line(app):
    def cells(n):
        branch = f"if not os:\n    print({n})\nx = {n}"
        return notebook(
            "# A title",
            f"\n\n{HEAD}print(await explicit('a'))\n!true {n}\n{branch}",
            f"%%time\n{branch}",
            f"%%capture\n{branch}",
            "%run other.ipynb",
        ), notebook("y = 1", branch)

    names = "main.ipynb", "other.ipynb"
    app.commit(dict(zip(names, cells(1), strict=True)), "program: ../main.ipynb\nruns: [{}]")
    for name, text in zip(names, cells(2), strict=True):
        app.folder.write(name, text)
    done = app.run()
    places = [(item["file"], item["cell"], item["lines"]) for item in done.report["unseen"]]
    assert places == [
        ("main.ipynb", 2, [8]),
        ("main.ipynb", 3, [3]),
        ("main.ipynb", 4, [3]),
        ("other.ipynb", 2, [2]),
    ]
    assert "5 of 9 ran" in done.stdout and "main.ipynb:cell 2:8: changed" in done.words


@pytest.mark.long
def test_a_route_that_no_visit_asked_for_is_named_and_a_response_names_its_view(app, web_settings):
    main = f"""{HEAD}from flask import Flask
app = Flask(__name__)

@app.get("/label")
def label():
    return asyncio.run(explicit("a"))  # becomes: return asyncio.run(explicit("a")) + "!"

@app.route("/refund", methods=["POST"])
def refund():
    return "done"  # becomes: return 1 / 0
"""
    app.commit({"main.py": main}, "web: ../main.py:app\nvisits: [{get: /label}]", web_settings)
    words = app.run().words
    assert "main.py:12: changed, and no run reached it no visit asked for POST /refund" in words
    assert "where served at main.py:6 change main.py:8 ran on the way here" in words


def test_a_changed_signature_or_condition_is_listed_if_its_block_never_ran(app):
    main = f"""{HEAD}asyncio.run(explicit("a"))
def refund(order):  # becomes: def refund(order, reason):
    print(order)
if sys.argv[1:] == ["refund"]:  # becomes: if sys.argv[1:] == ["refnud"]:
    refund(7)
"""
    app.commit({"main.py": main}, ONE_RUN)
    done = app.run("--unseen=fail")
    assert (done.returncode, "2 of 2 ran" in done.stdout) == (1, True)
    assert listed(done) == [("main.py", [4]), ("main.py", [6])]
