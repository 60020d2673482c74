"""Break the shipped ports in many small ways, and see that the gate notices. Exits 1 if not.

A mutant that the gate passes is run without plandiff. It survives if it then prints, sends or
writes anything other than the unbroken port does.
"""

import difflib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from pathlib import Path

import libcst as cst
import libcst.matchers as m
from mutmut.mutation.mutators import mutation_operators

from plandiff.cases.loading import load_suite
from plandiff.environments.interpreters import prepare
from plandiff.gate.main import Gate
from plandiff.gate.options import Options, core_count
from plandiff.gate.selection import select
from plandiff.replay import protocol, rendering
from plandiff.runtime.pool import EnvironmentOptions, Pool

ROOT = Path(__file__).parents[1]


def swapped(block):
    for first, second in pairwise(range(len(block.body))):
        body = list(block.body)
        body[first], body[second] = body[second], body[first]
        yield block.with_changes(body=body)


def misdirected(handler):
    yield handler.with_changes(type=cst.Name("ZeroDivisionError"))
    yield handler.with_changes(body=cst.SimpleStatementSuite([cst.Pass()]))


# mutmut has none for order or for error handling.
OPERATORS = [
    *mutation_operators,
    (cst.IndentedBlock, "order", swapped),
    (cst.ExceptHandler, "handler", misdirected),
]


def mutants_of(source):
    module, found = cst.parse_module(source), {}
    for node in m.findall(module, m.MatchIfTrue(lambda _: True)):
        for kind, name, mutate in OPERATORS:
            for other in mutate(node) if isinstance(node, kind) else ():
                found[module.deep_replace(node, other).code] = name.partition(".")[0]
    return [(text, name) for text, name in found.items() if text != source]


class World(BaseHTTPRequestHandler):
    """The model and every service. Each answer depends on all that was asked."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.seen.append((self.command, self.path, body, self.headers["Content-Type"]))
        answer = {"receipt": body}
        if self.path.endswith("completions"):
            request = protocol.read_request(self.path, json.loads(body))
            reply = protocol.reply_of_text(request.kind, "/".join(protocol.texts_of(request)))
            answer = rendering.render_response(request, reply, usage=True)
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n")
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST


def bare(python, project, runs, world):
    """All that each run's program does where no plandiff is."""
    address, done = f"http://127.0.0.1:{world.server_port}", []
    for run in runs:
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copytree(project, scratch, dirs_exist_ok=True)
            env = {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": "made-up"}
            env |= {name: address for name in run.env if name.endswith("_URL")}
            program = os.path.relpath(run.modern.program.location, project)
            world.seen = []
            ended = subprocess.run(
                [python, "-B", program, *run.args],
                cwd=scratch,
                env=env,
                input=run.stdin.encode(),
                capture_output=True,
            )
            files = {p.relative_to(scratch): p for p in Path(scratch).rglob("*") if p.is_file()}
            written = {name: p.read_bytes() for name, p in files.items() if p.suffix != ".py"}
            done.append((ended.stdout, ended.returncode, world.seen, written))
    return done


def passes(pool, selection):
    with closing(Gate(pool, Options(jobs=core_count()))) as gate:
        return all(result.passed for result in list(gate.check(selection)))


def try_project(project, names, pool, world, tally):
    selection = select(load_suite([*project.glob("cases")] or [project]))
    runs = [run for _, run in selection]
    assert passes(pool, selection), f"{project.name} does not pass as it is"
    (python,) = prepare([pool.worker_spec(selection[0][0].project, "modern").recipe], print)
    unbroken = bare(python, project, runs, world)
    assert all(code == 0 and seen for _, code, seen, _ in unbroken), unbroken
    for file in (project / name for name in names):
        source = file.read_text("utf-8")
        for mutant, kind in mutants_of(source):
            file.write_text(mutant, "utf-8")
            if not passes(pool, selection):
                tally[kind, "caught"] += 1
            elif bare(python, project, runs, world) == unbroken:
                tally[kind, "harmless"] += 1
            else:
                tally[kind, "survived"] += 1
                lines = source.splitlines(True), mutant.splitlines(True)
                print("".join(difflib.unified_diff(*lines, file.name, "survivor", n=0)), flush=True)
        file.write_text(source, "utf-8")


def ported_example(scratch):
    """As `capture` and `port` leave it."""
    gifts = shutil.copytree(ROOT / "examples/gifts", scratch / "gifts")
    git = ["git", "-c", "user.name=mutants", "-c", "user.email=mutants@example.com"]
    plandiff = [sys.executable, "-m", "plandiff"]
    capture = [sys.executable, ROOT / "examples/pretend.py", *plandiff, "capture", "--program"]
    for command in (
        *([*git, *words] for words in (["init"], ["add", "."], ["commit", "-m", "Old"])),
        *([*capture, "main.py", hobby] for hobby in ("baking", "hiking")),
        [*plandiff, "port", "--write"],
    ):
        subprocess.run(command, cwd=gifts, check=True, capture_output=True)
    return gifts


def main():
    tally, fates = Counter(), ("caught", "harmless", "survived")
    world = HTTPServer(("127.0.0.1", 0), World)
    threading.Thread(target=world.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch, Pool(EnvironmentOptions(), print) as pool:
        returns = shutil.copytree(ROOT / "cases/returns", Path(scratch).resolve() / "returns")
        try_project(returns, ["ported.py"], pool, world, tally)
        gifts = ported_example(returns.parent)
        try_project(gifts, sorted(file.name for file in gifts.glob("*.py")), pool, world, tally)
    print(f"{'mutation':12}" + "".join(f"{fate:>10}" for fate in fates))
    totals = [sum(n for (_, its), n in tally.items() if its == fate) for fate in fates]
    rows = {kind: [tally[kind, fate] for fate in fates] for kind, _ in sorted(tally)}
    for kind, counts in (rows | {"all": totals}).items():
        print(f"{kind:12}" + "".join(f"{count:10}" for count in counts))
    return totals[-1] > 0


if __name__ == "__main__":
    sys.exit(main())
