"""Measure plandiff beside the floor, and say which targets hold. Exits 1 on a miss.

Usage: run.py [suites] [shapes] [programs] [port] [scale]
A ratio is the median of those of paired rounds.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from operator import sub, truediv
from pathlib import Path

from ty import find_ty_bin

from plandiff.cases.settings import load_project
from plandiff.environments.interpreters import Recipe, prepare
from plandiff.environments.recipes import recipe_for

HERE = Path(__file__).parent
PLANDIFF = str(Path(sys.executable).with_name("plandiff"))
SIDES = ("old", "modern")
UPPER = "<function.Text-upper/>"
STEPS = UPPER + '<function.Text-tag prefix="id:"/>'
PLUGIN = """
{header}
from semantic_kernel import Kernel
from semantic_kernel.functions import kernel_function

class Text:
    @kernel_function
    def upper(self, input: str{more}) -> str:
        {statement}
        return input.upper()

    @kernel_function
    def tag(self, input: str, prefix: str) -> str:
        return prefix + input
"""
SHAPES = {
    "sleeper": {"header": "import time", "statement": "time.sleep(1)"},
    "kernel": {"more": ", kernel: Kernel"},
    "frames": {"header": "import pandas"},
}

PROGRAM = """
import asyncio, sys
from semantic_kernel import Kernel
from semantic_kernel.functions import KernelArguments
from text import Text

async def main():
    kernel = Kernel()
    text = kernel.add_plugin(Text(), "Text")
    {work}

asyncio.run(main())
"""
SERVER = """
import asyncio, sys
from flask import Flask
from semantic_kernel import Kernel
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.functions import KernelArguments
from text import Text

async def label():
    kernel = Kernel()
    text = kernel.add_plugin(Text(), "Text")
    {work}

app = Flask(__name__)
app.get("/")(lambda: asyncio.run(label()))

if __name__ == "__main__":
    app.run(port=int(sys.argv[1]))
"""
PROGRAMS = {
    "old": """
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
    from semantic_kernel.planners import SequentialPlanner
    kernel.add_service(OpenAIChatCompletion("gpt-4o", "made-up"))
    plan = await SequentialPlanner(kernel, "gpt-4o").create_plan("Label the input")
    print(await plan.invoke(kernel, KernelArguments(input=sys.argv[1])))
    """,
    "modern": """
    upper = await kernel.invoke(text["upper"], input=sys.argv[1])
    print(await kernel.invoke(text["tag"], input=str(upper), prefix="id:"))
    """,
}

# Prints the host's own peak memory. The workers are other processes, and do not count.
WITH_PEAK = """
import atexit, resource, sys
from plandiff.cli import main
unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit))
main()
"""


def write_case(path, runs, steps=STEPS, plugin="text.py:Text", more=""):
    path.parent.mkdir(exist_ok=True)
    listed = "".join(f"  - {{name: r{n}, arguments: {{input: abc{n}}}}}\n" for n in range(runs))
    path.write_text(
        f"plan: <plan>{steps}</plan>\n{more}\nplugins:\n  Text: ../{plugin}\nruns:\n{listed}"
    )
    return path


def seconds(*commands):
    """The wall time of commands that run at once."""
    started = time.perf_counter()
    for process in [subprocess.Popen(c, stdout=subprocess.DEVNULL) for c in commands]:
        # Faults find differences, so a probe exits with 1.
        assert process.wait() == ("probe" in process.args), process.args
    return time.perf_counter() - started


def rounds(count, *measures):
    """Each measure's figures, taken in turns, so that a change of load falls on all."""
    return zip(*([measure() for measure in measures] for _ in range(count)), strict=True)


def rerun_seconds(case, plugin):
    command = [PLANDIFF, "run", case, "--watch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watcher:

        def wait_for_totals():
            printed = b""
            while b"1 run: 1 same" not in printed:
                assert watcher.poll() is None
                printed += os.read(watcher.stdout.fileno(), 1 << 16)

        def save(file):
            # Whatever is still being printed must not pass for this save's round.
            while select.select([watcher.stdout], [], [], 0.7)[0]:
                assert os.read(watcher.stdout.fileno(), 1 << 16)
            started = time.perf_counter()
            file.write_text(file.read_text() + "\n")
            wait_for_totals()
            return time.perf_counter() - started

        wait_for_totals()
        saves = rounds(5, lambda: save(case), lambda: save(plugin))
        slowest = max(saves, key=statistics.median)
        watcher.send_signal(signal.SIGTERM)
    return slowest


def run(path, *options):
    return seconds([PLANDIFF, "run", path, *options])


def suites(folder):
    """Each row is the work, its figures, what each is held against, and the most that may be."""
    pythons = prepare([Recipe(side) for side in SIDES], print)

    def floor(runs):
        script = HERE / "floor.py"
        return seconds(
            *([p, script, s, str(runs), folder] for p, s in zip(pythons, SIDES, strict=True))
        )

    one = write_case(folder / "one/case.yaml", 1)
    single, single_floor = rounds(5, lambda: run(one), lambda: floor(1))
    yield "one run", single, single_floor, 1.25

    for number in range(1000):
        write_case(folder / f"many/{number}.yaml", 1)
    thousand = write_case(folder / "thousand/case.yaml", 1000)
    together, forking, apart = rounds(
        5, lambda: run(thousand), lambda: floor(1000), lambda: run(folder / "many")
    )
    yield "1,000 runs in one file", together, forking, 1.5
    yield "1,000 runs in 1,000 files", apart, forking, 1.5
    yield "a rerun under --watch", rerun_seconds(one, folder / "text.py"), single_floor, 0.1

    imports = [sys.executable, "-c", "import typer, rich.console"]
    yield "--help", *rounds(9, lambda: seconds([PLANDIFF, "--help"]), lambda: seconds(imports)), 3

    sleepy = write_case(folder / "sleepy/case.yaml", 40, UPPER, "sleeper.py:Text")
    slept = rounds(3, lambda: run(sleepy, "--jobs=4") - run(one), lambda: 40)
    yield "40 s of sleep, --jobs 4, less one run", *slept, 0.3

    # As many steps in all, so that the start-up cannot hide how the cost of a step grows.
    # None of them is `tag`, which would make the longer plan's values ten times as long too.
    short = write_case(folder / "steps/short.yaml", 50, UPPER * 200)
    long = write_case(folder / "steps/long.yaml", 5, UPPER * 2000)
    steps = rounds(5, lambda: run(long), lambda: run(short))
    yield "5 x 2,000 steps against 50 x 200", *steps, 1.1


def scale(folder):
    big = write_case(folder / "big/case.yaml", 10_000)
    thousand = write_case(folder / "thousand/case.yaml", 1000)
    peaks, report = [], ["--json", folder / "report.json"]

    def with_peak():
        started = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", WITH_PEAK, "run", big, *report])
        peaks.append(float(printed.split()[-1]))
        return time.perf_counter() - started

    yield "10,000 runs against 1,000", *rounds(3, with_peak, lambda: run(thousand, *report)), 10.5
    yield "host memory at 10,000 runs, MB", peaks, [300] * len(peaks), 1


def shapes(folder):
    """Plugins as real applications have them, in 200 runs each."""
    for name in ("upper", "tag"):
        (folder / "Prompts" / name).mkdir(parents=True)
        (folder / "Prompts" / name / "config.json").write_text("{}")
        (folder / "Prompts" / name / "skprompt.txt").write_text("Shout {{$input}}")
    plain = write_case(folder / "shapes/plain.yaml", 200)
    kernel = write_case(folder / "shapes/kernel.yaml", 200, plugin="kernel.py:Text")
    prompt = write_case(
        folder / "shapes/prompt.yaml", 200, UPPER, "Prompts", "compare: {ignore: settings}"
    )
    frames = write_case(folder / "frames/case.yaml", 200, plugin="frames.py:Text")
    settings = "".join(f'[{side}]\nrequirements = ["pandas"]\n' for side in SIDES)
    (folder / "frames/plandiff.toml").write_text(settings)
    project = load_project(frames.parent)
    pythons = prepare([recipe_for(project, side, python=None, sdk=None) for side in SIDES], print)
    probed = write_case(folder / "shapes/probed.yaml", 1, plugin="kernel.py:Text")
    probe = [PLANDIFF, "probe", probed, "--examples=200"]

    usual, with_kernel, prompted, with_frames, one_import, probing = rounds(
        5,
        *(lambda case=case: run(case) for case in (plain, kernel, prompt, frames)),
        lambda: seconds(*([python, "-c", "import pandas"] for python in pythons)),
        lambda: seconds(probe),
    )
    yield "200 runs: a plugin takes the kernel", with_kernel, usual, 2
    yield "200 runs: a prompt plugin", prompted, usual, 2.5
    yield "200 runs: pandas, less one import", list(map(sub, with_frames, one_import)), usual, 2
    yield "probe, 200 examples, against 200 runs", probing, with_kernel, 1.5


def programs(folder):
    """The label plan as an app that asks its planner, and the port of that app."""
    plan = write_case(folder / "programs/plan.yaml", 200)
    (app := folder / "app").mkdir()
    shutil.copy(folder / "text.py", app)
    for side, work in PROGRAMS.items():
        (app / f"{side}.py").write_text(PROGRAM.format(work=work.strip()))
    listed = "".join(f"  - {{name: r{n}, args: [abc{n}]}}\n" for n in range(200))
    (app / "case.yaml").write_text(
        f"plan: <plan>{STEPS}</plan>\nprogram: {{old: old.py, modern: modern.py}}\nruns:\n{listed}"
    )
    # The commit lacks the ported program and its plugin's last line, so both files are measured.
    git = ["git", "-C", app, "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for words in ["init", "-q"], ["add", "old.py", "text.py"], ["commit", "-qm", "Old"]:
        subprocess.run([*git, *words], check=True)
    (app / "text.py").write_text((app / "text.py").read_text() + "PORTED = True\n")
    measured, unmeasured, planned = rounds(
        5, lambda: run(app, "--old-ref=HEAD"), lambda: run(app), lambda: run(plan)
    )
    yield "200 runs: a program, against its plan", unmeasured, planned, 2
    yield "200 runs: with coverage, against without", measured, unmeasured, 1.15

    (server := folder / "server").mkdir()
    shutil.copy(folder / "text.py", server)
    for side, work in PROGRAMS.items():
        source = SERVER.format(work=work.strip().replace("sys.argv[1]", '"abc"'))
        (server / f"{side}.py").write_text(source.replace("print(", "return str("))
    settings = "".join(f'[{side}]\nrequirements = ["flask"]\n' for side in SIDES)
    (server / "plandiff.toml").write_text(settings)
    (server / "case.yaml").write_text(
        f"plan: <plan>{STEPS}</plan>\nprogram: {{old: old.py, modern: modern.py}}\n"
        "args: [5000]\nvisits: [{get: /}]\n"
    )
    project = load_project(server)
    pythons = prepare([recipe_for(project, side, python=None, sdk=None) for side in SIDES], print)
    visited = rounds(9, lambda: run(server), lambda: bare_servers(server, pythons))
    yield "one run of a Flask app", *visited, 1.25


class Planner(BaseHTTPRequestHandler):
    """A model that answers every request with the label plan."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        message = {"role": "assistant", "content": f"<plan>{STEPS}</plan>"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        reply = {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n")
        self.wfile.write(json.dumps(reply | {"usage": usage}).encode())


def bare_servers(folder, pythons):
    """The time to start both sides' servers at once, and to get each one's answer to a visit."""

    def start_and_visit(python, side):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [python, "-B", f"{side}.py", str(port)]
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen(command, cwd=folder, env=environment, **quiet) as server:
            client = HTTPConnection("127.0.0.1", port)
            while server.poll() is None and not client.sock:
                with contextlib.suppress(ConnectionRefusedError):
                    time.sleep(0.005)
                    client.connect()
            client.request("GET", "/")
            assert client.getresponse().read() == b"id:ABC"
            answered = time.perf_counter()
            server.kill()
        return answered

    with HTTPServer(("127.0.0.1", 0), Planner) as model, ThreadPoolExecutor(3) as threads:
        threads.submit(model.handle_request)
        url = f"http://127.0.0.1:{model.server_port}/v1"
        environment = os.environ | {"OPENAI_BASE_URL": url, "NO_PROXY": "127.0.0.1"}
        started = time.perf_counter()
        return max(threads.map(start_and_visit, pythons, SIDES)) - started


def port(folder):
    """Ten files are the example's. The others import one another, and never meet the SDK."""
    example = HERE.parent / "examples/gifts"
    (app := folder / "old").mkdir()
    shutil.copy(example / "requirements.txt", app)
    using_sdk = []
    for number in range(5):
        for name in ("main", "shelf"):
            text = (example / f"{name}.py").read_text().replace("from shelf", f"from shelf{number}")
            using_sdk.append(app / f"{name}{number}.py")
            using_sdk[-1].write_text(text)
    for number in range(990):
        functions = (f"def step{n}(value):\n    return [value, {n}]\n\n" for n in range(30))
        (app / f"part{number}.py").write_text(f"import part{number // 2}\n\n" + "".join(functions))
    (python,) = prepare([Recipe("modern")], print)
    peaks = []

    def once():
        started = time.perf_counter()
        command = [sys.executable, "-c", WITH_PEAK, "port"]
        printed = subprocess.check_output(command, cwd=app, text=True)
        assert all(f"+++ b/{file.name}" in printed for file in using_sdk)
        peaks.append(float(printed.split()[-1]))
        return time.perf_counter() - started

    def allowed():
        return (
            3 * seconds([find_ty_bin(), "check", "--exit-zero", f"--python={python}", *using_sdk])
            + 3
        )

    yield "port, 1,000 files, against 3 x ty + 3 s", *rounds(5, once, allowed), 1
    yield "port, 1,000 files, in MB", [max(peaks)], [500], 1


def main(names):
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; seconds unless marked")
    print(f"{'work':40}{'plandiff':>9}{'against':>9}{'ratio':>7}{'at most':>9}")
    groups = (suites, shapes, programs, port, scale)
    groups = [group for group in groups if group.__name__ in names or not names]
    missed = False
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        shutil.copy(HERE.parent / "cases/plugins/text.py", folder)
        for name, parts in SHAPES.items():
            blank = {"header": "", "more": "", "statement": ""}
            (folder / f"{name}.py").write_text(PLUGIN.format_map(blank | parts))
        for work, figures, references, limit in (row for group in groups for row in group(folder)):
            ratio = statistics.median(map(truediv, figures, references))
            figure, reference = statistics.median(figures), statistics.median(references)
            missed |= ratio > limit
            verdict = "  MISSED" * (ratio > limit)
            print(
                f"{work:40}{figure:9.2f}{reference:9.2f}{ratio:7.2f}{limit:9}{verdict}", flush=True
            )
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
