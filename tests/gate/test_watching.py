"""Under --watch, a result is never stale."""

import json
import os
import queue
import shutil
import subprocess
import threading
from contextlib import contextmanager

import pytest

CASE = "plan: <plan><function.P-f/></plan>\nplugins: {P: '%s:P'}\n"
SAME = "def f(self): return 'same'"
DIFFERENT = "def f(self): return __import__('sys').prefix"


@contextmanager
def watching(folder, *arguments):
    """Gives a function that waits for a line with some text in it, and for that round to end."""
    command = folder.command("run", *arguments, "--watch")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    lines = queue.SimpleQueue()
    with subprocess.Popen(command, cwd=folder.path, **pipes) as watcher:
        reader = threading.Thread(target=lambda: list(map(lines.put, watcher.stdout)))
        reader.start()

        def wait_for(text):
            for wanted in (text, "Watching for changes"):
                while wanted not in lines.get(timeout=120):
                    pass

        try:
            yield wait_for
        finally:
            watcher.terminate()
            reader.join()
    assert watcher.returncode == 143


def test_a_save_runs_again_and_a_mistake_does_not_end_the_watch(folder):
    folder.plugin(SAME)
    case = CASE % "plugin.py"
    folder.write("case.yaml", case)
    with watching(folder, ".", "--json", "out/report.json") as wait_for:
        wait_for("1 run: 1 same")
        folder.plugin(DIFFERENT)
        wait_for("1 run: 1 diverged")
        folder.write("case.yaml", case + "gaol: x")
        wait_for("case.yaml:3: gaol")
        folder.write("case.yaml", case + "expect: {steps: 2}")
        wait_for("1 run: 1 unmet")
        folder.write("notes.txt", "")
        wait_for("notes.txt changed")


@pytest.mark.long
def test_changes_outside_the_cases_folder_are_seen(folder):
    """Each change breaks one more of the runs."""
    folder.write("src/shop/__init__.py", "")
    folder.write("src/shop/plugins/__init__.py", "")
    folder.write("src/shop/plugins/p.py", "from ..core import P")
    aside = str(folder.path / "aside")
    folder.write("far/p.py", f"import sys\nsys.path.append({aside!r})\nfrom h import P")
    for name in ("src/shop/core.py", "lib/real.py", "plug/p.py", "aside/h.py", "cases/p.py"):
        folder.plugin(SAME, name)
    files = ["../src/shop/plugins/p.py", "link.py", "../plug/p.py", "../far/p.py", "p.py"]
    for number, file in enumerate(files):
        folder.write(f"cases/{number}.yaml", CASE % file)
    (folder.path / "cases/link.py").symlink_to("../lib/real.py")
    folder.write("stage/new/case.yaml", "plan: <plan/>")

    with watching(folder, "cases") as wait_for:
        wait_for("5 runs: 5 same")
        for count, name in enumerate(["src/shop/core.py", "lib/real.py", "aside/h.py"], 1):
            folder.plugin(DIFFERENT, name)
            wait_for(f"{count} diverged")
        shutil.rmtree(folder.path / "plug")
        wait_for("1 error")
        folder.plugin(SAME, "plug/p.py")
        wait_for("5 runs: 2 same")
        folder.plugin(DIFFERENT, "plug/p.py")
        wait_for("4 diverged")
        (folder.path / "stage/new").rename(folder.path / "cases/new")
        wait_for("6 runs")
        folder.write("plandiff.toml", "gaol = 1")
        wait_for("plandiff.toml:1: gaol")


@pytest.mark.long
def test_a_worker_that_an_edit_outdates_is_stopped(folder):
    folder.plugin("def f(self): print(__import__('os').getppid())")
    folder.write("case.yaml", CASE % "plugin.py")
    with watching(folder, ".", "--json", "out/report.json") as wait_for:
        wait_for("1 run: 1 same")
        (run,) = json.loads((folder.path / "out/report.json").read_text())["runs"]
        os.kill(worker := int(run["old"]["output"]), 0)
        folder.write("plandiff.toml", 'preload = ["csv"]')
        wait_for("1 run: 1 same")
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)
