"""Under --watch, a result is never stale."""

import subprocess

PLUGIN = "def side(self) -> str:\n    return %s"
SIDE = "__import__('sys').prefix"


def test_a_save_runs_again_and_a_mistake_does_not_end_the_watch(folder):
    folder.plugin(PLUGIN % "'same'")
    case = "plan: <plan><function.P-side/></plan>\nplugins: {P: 'plugin.py:P'}\n"
    folder.write("case.yaml", case)
    command = folder.command("run", ".", "--watch", "--json", "out/report.json")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder.path, **pipes) as watcher:

        def wait_for(text):
            assert any(text in line for line in watcher.stdout)

        try:
            wait_for("1 run: 1 same")
            folder.plugin(PLUGIN % SIDE)
            wait_for("1 run: 1 diverged")
            folder.write("case.yaml", case + "gaol: x")
            wait_for("case.yaml:3: gaol")
            folder.write("case.yaml", case + "expect: {steps: 2}")
            wait_for("1 run: 1 unmet")
        finally:
            watcher.terminate()
    assert watcher.returncode == 143
