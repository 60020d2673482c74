"""Measure plandiff beside the floor, and say which targets hold. Exits 1 on a miss."""

import os
import select
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from plandiff.environments.interpreters import Recipe, prepare

HERE = Path(__file__).parent
PLANDIFF = str(Path(sys.executable).with_name("plandiff"))
SIDES = ("old", "modern")
UPPER = "<function.Text-upper/>"
STEPS = UPPER + '<function.Text-tag prefix="id:"/>'
SLEEPER = """
import time
from semantic_kernel.functions import kernel_function

class Text:
    @kernel_function
    def upper(self, input: str) -> str:
        time.sleep(1)
        return input
"""

# Prints the host's own peak memory. The workers are other processes, and do not count.
WITH_PEAK = """
import atexit, resource, sys
from plandiff.cli import main
unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit))
main()
"""


def write_case(path, runs, steps=STEPS, plugin="text.py"):
    path.parent.mkdir(exist_ok=True)
    listed = "".join(f"  - {{name: r{n}, arguments: {{input: abc{n}}}}}\n" for n in range(runs))
    path.write_text(
        f"plan: <plan>{steps}</plan>\nplugins:\n  Text: ../{plugin}:Text\nruns:\n{listed}"
    )
    return path


def seconds(*commands):
    """The wall time of commands that run at once."""
    started = time.perf_counter()
    for process in [subprocess.Popen(c, stdout=subprocess.DEVNULL) for c in commands]:
        assert process.wait() == 0, process.args
    return time.perf_counter() - started


def medians(rounds, *measures):
    """In turns, so that a change in the machine's load falls on all of them alike."""
    taken = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*taken, strict=True)]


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
        slowest = max(medians(5, lambda: save(case), lambda: save(plugin)))
        watcher.send_signal(signal.SIGTERM)
    return slowest


def measurements(folder):
    """Each is the work, its figure, what that is held against, and the most that it may be."""
    pythons = prepare([Recipe(side) for side in SIDES], print)
    shutil.copy(HERE.parent / "cases/plugins/text.py", folder)
    (folder / "sleeper.py").write_text(SLEEPER)

    def floor(runs):
        script = HERE / "floor.py"
        return seconds(
            *([p, script, s, str(runs), folder] for p, s in zip(pythons, SIDES, strict=True))
        )

    def run(path, *options):
        return seconds([PLANDIFF, "run", path, *options])

    one = write_case(folder / "one/case.yaml", 1)
    single, single_floor = medians(5, lambda: run(one), lambda: floor(1))
    yield "one run", single, single_floor, 1.25

    for number in range(1000):
        write_case(folder / f"many/{number}.yaml", 1)
    thousand = write_case(folder / "thousand/case.yaml", 1000)
    together, forking, apart = medians(
        5, lambda: run(thousand), lambda: floor(1000), lambda: run(folder / "many")
    )
    yield "1,000 runs in one file", together, forking, 1.5
    yield "1,000 runs in 1,000 files", apart, forking, 1.5
    yield "a rerun under --watch", rerun_seconds(one, folder / "text.py"), single_floor, 0.1

    imports = [sys.executable, "-c", "import typer, rich.console"]
    yield "--help", *medians(9, lambda: seconds([PLANDIFF, "--help"]), lambda: seconds(imports)), 3

    sleepy = write_case(folder / "sleepy/case.yaml", 40, UPPER, "sleeper.py")
    yield "40 s of sleep, --jobs 4, less one run", run(sleepy, "--jobs=4") - single, 40, 0.3

    # As many steps in all, so that the start-up cannot hide how the cost of a step grows.
    # None of them is `tag`, which would make the longer plan's values ten times as long too.
    short = write_case(folder / "steps/short.yaml", 50, UPPER * 200)
    long = write_case(folder / "steps/long.yaml", 5, UPPER * 2000)
    yield (
        "5 x 2,000 steps against 50 x 200",
        *medians(5, lambda: run(long), lambda: run(short)),
        1.1,
    )

    started = time.perf_counter()
    command = [sys.executable, "-c", WITH_PEAK, "run", write_case(folder / "big/case.yaml", 10_000)]
    printed = subprocess.check_output([*command, "--json", folder / "report.json"])
    yield "10,000 runs against 1,000", time.perf_counter() - started, together, 10.5
    yield "host memory at 10,000 runs, MB", float(printed.split()[-1]), 300, 1


def main():
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; seconds unless marked")
    print(f"{'work':40}{'plandiff':>9}{'against':>9}{'ratio':>7}{'at most':>9}")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for work, figure, reference, limit in measurements(Path(folder)):
            ratio = figure / reference
            missed |= ratio > limit
            verdict = "  MISSED" * (ratio > limit)
            print(
                f"{work:40}{figure:9.2f}{reference:9.2f}{ratio:7.2f}{limit:9}{verdict}", flush=True
            )
    return missed


if __name__ == "__main__":
    sys.exit(main())
