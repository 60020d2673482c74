"""A plugin that misbehaves costs one run, and nothing outlives the command."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from plandiff.cases.loading import load_suite
from plandiff.gate.options import Options
from plandiff.gate.suite import Scope, run_suite

HEADER = "import ctypes, os, subprocess, sys, time\nseen = []"
PLUGIN = """
def first(self, input: str) -> str:
    seen.append(input)
    print("before the trouble")
    return input * len(seen)
def act(self, code: str) -> str:
    exec(code)
    return "done"
"""
CASE = """
plan: <plan><function.P-first/><function.P-act/></plan>
plugins: {P: "plugin.py:P"}
runs:
  - {name: trouble, timeout: %s, arguments: {input: a, code: %r}}
  - {name: calm, arguments: {input: a, code: pass}}
"""


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("time.sleep(600)", "timeout"),
        ("while True: print(chr(120) * 9999)", "timeout"),
        ("sys.exit(0)", "crashed"),
        ("os._exit(0)", "crashed"),
        ("ctypes.string_at(0)", "crashed"),
    ],
)
def test_trouble_costs_one_run_and_keeps_what_came_before(folder, code, status):
    folder.plugin(PLUGIN, header=HEADER)
    trouble, calm = folder.results(CASE % (2 if status == "timeout" else 30, code))
    for trace in (trouble.old, trouble.modern):
        assert trace.status == status
        assert trace.steps[0].value == "a"
        assert trace.output.startswith("before the trouble")
        assert len(trace.output) < 70_000
    assert (trouble.verdict, calm.verdict) == ("unmet", "same")
    assert calm.old.steps[0].value == "a"


@pytest.mark.parametrize(
    "code",
    [
        "os.write(1, bytes([123, 255, 10]))",
        "assert not sys.stdin.read()",
        "os.close(1); os.close(0)",
        "os.fork() or time.sleep(600)",
        'assert "plandiff" not in sys.modules',
    ],
)
def test_the_wire_is_out_of_a_plugins_reach(folder, code):
    folder.plugin(PLUGIN, header=HEADER)
    assert [result.verdict for result in folder.results(CASE % (30, code))] == ["same", "same"]


def test_runs_of_a_long_suite_share_no_state_and_no_pipe(folder):
    probe = """
    def look(self) -> list:
        seen.append(1)
        return [len(seen), len(os.listdir("/dev/fd")), numpy.random.randint(10**9)]
    """
    folder.plugin(probe, header="import os, numpy\nseen = []")
    runs = [{"name": f"r{number}", "seed": number % 3} for number in range(72)]
    case = f"plan: <plan><function.P-look/></plan>\nplugins: {{P: 'plugin.py:P'}}\nruns: {runs}"
    results = folder.results(case, jobs=4)
    for side in ("old", "modern"):
        looks = [result.side(side).steps[0].value for result in results]
        assert looks == looks[:3] * 24
        assert [len(set(column)) for column in zip(*looks, strict=True)] == [1, 1, 3]


def test_a_job_that_is_larger_than_a_pipe_arrives_whole(folder):
    folder.plugin("def size(self, input: str) -> int: return len(input)")
    case = "plan: <plan><function.P-size/></plan>\nplugins: {P: 'plugin.py:P'}\n"
    result = folder.result(case + f"arguments: {{input: {'é' * 200_000}}}")
    assert (result.verdict, result.modern.result) == ("same", "200000")


def test_projects_that_share_a_worker_share_no_module(folder):
    for name in "ab":
        folder.write(f"{name}/plandiff.toml", 'pythonpath = ["src"]')
        folder.plugin(
            f"def f(self): return ['{name}', os.getppid()]", f"{name}/src/shop.py", HEADER
        )
        folder.write(f"{name}/c.yaml", "plan: <plan><function.P-f/></plan>\nplugins: {P: 'shop:P'}")
    report = run_suite(folder.pool, load_suite([folder.path]), Options(), Scope())
    (first, worker), (second, same_worker) = (run.old.steps[0].value for run in report.runs)
    assert (first, second, worker) == ("a", "b", same_worker)


def test_a_killed_worker_is_an_error_and_is_replaced(folder):
    folder.plugin(PLUGIN, header=HEADER)
    trouble, calm = folder.results(CASE % (30, "os.kill(os.getppid(), 9); time.sleep(9)"))
    assert (trouble.verdict, calm.verdict) == ("error", "same")


def test_runs_that_were_abandoned_do_not_disturb_the_next_round(folder):
    folder.plugin("def f(self): return 'x'")
    runs = "runs: [{name: a, expect: {result: y}}, {name: b}, {name: c}]"
    folder.write(
        "case.yaml", f"plan: <plan><function.P-f/></plan>\nplugins: {{P: 'plugin.py:P'}}\n{runs}"
    )
    run_suite(folder.pool, load_suite([folder.path]), Options(jobs=3), Scope(fail_fast=True))
    assert [result.verdict for result in folder.results()] == ["unmet", "same", "same"]


@pytest.mark.long
def test_without_fork_each_run_has_a_fresh_process(folder):
    folder.plugin(PLUGIN, header=HEADER)
    folder.write("case.yaml", CASE % (1, "time.sleep(600)"))
    folder.write("shadow/semantic_kernel.py", "raise ImportError('PYTHONPATH leaked in')")
    done = folder.plandiff(
        "run", "case.yaml", env={"PLANDIFF_NO_FORK": "1", "PYTHONPATH": str(folder.path / "shadow")}
    )
    assert "both ended as timeout" in done.stdout
    assert "1 same, 1 unmet" in done.stdout


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("number", "code"),
    [pytest.param(signal.SIGINT, 130, marks=pytest.mark.long), (signal.SIGKILL, -9)],
)
def test_no_process_outlives_the_command(folder, number, code):
    log = Path(folder.path, "pids")
    spawn = (
        'daemon = subprocess.Popen(["sleep", "600"], start_new_session=True); '
        f'print(os.getpid(), os.getppid(), daemon.pid, file=open("{log}", "a"), flush=True); '
        "time.sleep(600)"
    )
    folder.plugin(PLUGIN, header=HEADER)
    folder.write("case.yaml", CASE % (600, spawn))
    command = subprocess.Popen(
        folder.command("run", "case.yaml", "--json", "report.json"),
        cwd=folder.path,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_until(lambda: log.exists() and len(log.read_text().split()) == 6)
    os.killpg(command.pid, number)
    assert b"Traceback" not in command.communicate()[1]
    assert command.returncode == code
    wait_until(lambda: not any(map(is_alive, log.read_text().split())))
    assert not (folder.path / "report.json").exists()


@pytest.mark.parametrize(
    "number", [pytest.param(signal.SIGHUP, marks=pytest.mark.long), signal.SIGKILL]
)
@pytest.mark.long
def test_the_next_command_removes_what_a_killed_one_left_and_no_more(folder, number):
    temporary = folder.path / "tmp"
    (temporary / "plandiff-notes").mkdir(parents=True)
    folder.plugin(PLUGIN, header=HEADER)
    folder.write("case.yaml", CASE % (600, 'open("begun", "w"); time.sleep(600)'))
    env = {"TMPDIR": str(temporary)}
    with subprocess.Popen(
        folder.command("run", "case.yaml"),
        cwd=folder.path,
        env=os.environ | env,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as command:
        wait_until(lambda: len(list(temporary.glob("*/*/*/begun"))) == 2)
        folder.spawn("schema", env=env)
        assert len(list(temporary.glob("*/*/*/begun"))) == 2
        command.send_signal(number)
    folder.spawn("schema", env=env)
    assert os.listdir(temporary) == ["plandiff-notes"]
