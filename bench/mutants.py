"""Break the shipped ports in many small ways, and see that the gate notices. Exits 1 if not.

Usage: mutants.py [returns] [gifts] [library] [kitchen]

A mutant that the gate passes is run without plandiff. It has survived if, on the cases' own inputs,
it prints, sends or writes anything other than the unbroken port does. If it differs only on the
inputs of the project's held_out.yaml, it is "listed" where the report names its line as not
reached, and "untried" where the line ran but the cases never used the value that was broken.
"""

import ast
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

from plandiff.cases.loading import load_case, load_suite
from plandiff.environments.interpreters import prepare
from plandiff.gate.options import Options, core_count
from plandiff.gate.suite import Scope, run_suite
from plandiff.replay import protocol, rendering
from plandiff.runtime.pool import EnvironmentOptions, Pool

HERE = Path(__file__).parent
ROOT = HERE.parent
FATES = "caught", "listed", "untried", "harmless", "survived"
NOT_THE_APP = shutil.ignore_patterns(".git")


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
    module, found = cst.parse_module(source), []
    for node in m.findall(module, m.MatchIfTrue(lambda _: True)):
        for kind, _, mutate in OPERATORS:
            if isinstance(node, kind):
                found += [module.deep_replace(node, other).code for other in mutate(node)]
    return [text for text in dict.fromkeys(found) if text != source]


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


class Bare:
    """All that a project's programs do where no plandiff is."""

    def __init__(self, python, world):
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        self.process = subprocess.Popen([python, HERE / "bare.py"], text=True, **pipes)
        self.world = world

    def close(self):
        self.process.communicate()

    def outcome(self, project, run):
        address = f"http://127.0.0.1:{self.world.server_port}"
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(project, Path(scratch, "app"), ignore=NOT_THE_APP)
            Path(scratch, "input").write_text(run.stdin)
            env = {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": "made-up"}
            job = {
                "folder": str(folder),
                "program": os.path.relpath(run.modern.program.location, project),
                "args": list(run.args),
                "visits": [(visit.method, visit.path, visit.content) for visit in run.visits],
                "env": env | {name: address for name in run.env if name.endswith("_URL")},
                "input": f"{scratch}/input",
                "output": f"{scratch}/output",
            }
            self.world.seen = []
            print(json.dumps(job), file=self.process.stdin, flush=True)
            code = int(self.process.stdout.readline())
            files = [file for file in Path(scratch).rglob("*") if file.is_file()]
            written = {f.relative_to(scratch): f.read_bytes() for f in files if f.suffix != ".py"}
            return code, self.world.seen, written


def gate_report(pool, suite):
    return run_suite(pool, suite, Options(jobs=core_count()), Scope(fail_fast=True))


def is_listed(report, file, source, mutant):
    """Check whether each line that the mutation changed is listed, or heads lines that are."""
    listed = {
        line
        for entry in report.unseen
        if Path(entry.file).resolve() == file
        for line in entry.lines
    }
    for node in ast.walk(ast.parse(mutant)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.If):
            body = {
                line for line in listed if node.body[0].lineno <= line <= node.body[-1].end_lineno
            }
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            is_unentered = any(
                first < entry.block <= min(body, default=0) and not body.isdisjoint(entry.lines)
                for entry in report.unseen
            )
            if is_unentered:
                listed.update(range(first, node.body[0].lineno))
    matcher = difflib.SequenceMatcher(None, source.splitlines(), mutant.splitlines())
    changes = [
        (start, stop) for kind, _, _, start, stop in matcher.get_opcodes() if kind != "equal"
    ]
    return any(line + 1 in listed for start, stop in changes for line in range(start, stop))


def try_project(project, names, pool, world):
    """Return how many of the mutants of these files met each fate."""
    suite = load_suite([*project.glob("cases")] or [project])
    own_runs = [run for case in suite.cases for run in case.runs]
    held_out = map(load_case, project.glob("held_out.yaml"))
    runs = [*own_runs, *(run for case in held_out for run in case.runs)]
    assert gate_report(pool, suite).exit_code() == 0, f"{project.name} does not pass as it is"
    (python,) = prepare([pool.worker_spec(suite.cases[0].project, "modern").recipe], print)
    tally = Counter()
    with closing(Bare(python, world)) as bare:
        unbroken = [bare.outcome(project, run) for run in runs]
        assert all(code == 0 and seen for code, seen, _ in unbroken), unbroken

        def fate_of(file, source, mutant):
            report = gate_report(pool, suite)
            if report.exit_code():
                return "caught"
            for number, (run, expected) in enumerate(zip(runs, unbroken, strict=True)):
                if bare.outcome(project, run) == expected:
                    continue
                if number < len(own_runs):
                    return "survived"
                return "listed" if is_listed(report, file, source, mutant) else "untried"
            return "harmless"

        for file in (project / name for name in names):
            source = file.read_text("utf-8")
            for mutant in mutants_of(source):
                file.write_text(mutant, "utf-8")
                tally[fate := fate_of(file, source, mutant)] += 1
                if fate in ("survived", "untried"):
                    lines = source.splitlines(True), mutant.splitlines(True)
                    diff = difflib.unified_diff(*lines, file.name, fate, n=0)
                    print("".join(diff), flush=True)
            file.write_text(source, "utf-8")
    return tally


def ported(original, scratch, captures=()):
    """Return a copy of an app as `capture` and `port` leave it, and its Python files."""
    app = shutil.copytree(original, scratch / original.name)
    git = ["git", "-c", "user.name=mutants", "-c", "user.email=mutants@example.com"]
    plandiff = [sys.executable, "-m", "plandiff"]
    capture = [sys.executable, ROOT / "examples/pretend.py", *plandiff, "capture", "--program"]
    for command in (
        *([*git, *words] for words in (["init"], ["add", "."], ["commit", "-m", "Old"])),
        *([*capture, *words] for words in captures),
        [*plandiff, "port", "--write"],
    ):
        subprocess.run(command, cwd=app, check=True, capture_output=True)
    return app, sorted(file.name for file in app.glob("*.py"))


def returns(scratch):
    return shutil.copytree(ROOT / "cases/returns", scratch / "returns"), ["ported.py"]


def gifts(scratch):
    return ported(ROOT / "examples/gifts", scratch, [("main.py", "baking"), ("main.py", "hiking")])


def library(scratch):
    return ported(HERE / "ports/library", scratch)


def kitchen(scratch):
    return ported(HERE / "ports/kitchen", scratch)


def main(names):
    ports = [
        port for port in (returns, gifts, library, kitchen) if port.__name__ in names or not names
    ]
    world = HTTPServer(("127.0.0.1", 0), World)
    threading.Thread(target=world.serve_forever, daemon=True).start()
    total = Counter()
    print(f"{'port':12}" + "".join(f"{fate:>10}" for fate in FATES))
    with tempfile.TemporaryDirectory() as scratch, Pool(EnvironmentOptions(), print) as pool:
        for port in ports:
            tally = try_project(*port(Path(scratch).resolve()), pool, world)
            print(f"{port.__name__:12}" + "".join(f"{tally[f]:10}" for f in FATES), flush=True)
            total += tally
    print(f"{'all':12}" + "".join(f"{total[fate]:10}" for fate in FATES))
    return total["survived"] > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
