"""However a kernel and its results are handed on, their port is either marked or right."""

import json
import os
import random
import subprocess
import textwrap

import pytest
from labels import commit

from plandiff.environments.interpreters import Recipe, prepare

# Each of these hands the value of {a} on to {b}. {n} keeps one program's names from another's.
CARRIERS = [
    "{b} = {a}",
    "{b}, _ = {a}, 1",
    "{b} = (1, {a})[1]",
    "{b} = [{a}][-1]",
    "{b} = {{'x': {a}, 'y': 2}}['x']",
    "{b} = dict(x={a}).get('x')",
    "box{n} = []\nbox{n}.append({a})\n{b} = box{n}.pop()",
    "box{n} = {{}}\nbox{n}['x'] = {a}\n{b} = next(iter(box{n}.values()))",
    "box{n} = queue.Queue()\nbox{n}.put({a})\n{b} = box{n}.get()",
    "for {b} in [{a}]:\n    pass",
    "({b},) = [each for each in [{a}]]",
    "{b} = {a} if len(sys.argv) else None",
    "{b} = types.SimpleNamespace(held{n}={a}).held{n}",
    "box{n} = types.SimpleNamespace()\nsetattr(box{n}, 'held{n}', {a})\n{b} = box{n}.held{n}",
    "def give{n}(value):\n    return value\n{b} = give{n}({a})",
    "def give{n}(*values):\n    return 0, values[0]\n_, {b} = give{n}({a})",
    "def give{n}():\n    yield {a}\n{b} = next(give{n}())",
    "{b} = (lambda value: value)({a})",
    "{b} = functools.partial(lambda value: value, {a})()",
    "def call{n}(back):\n    return back({a})\n{b} = call{n}(lambda value: value)",
    "seen{n} = []\ndef call{n}(back):\n    back({a})\ncall{n}(seen{n}.append)\n{b} = seen{n}[0]",
    "async def give{n}():\n    return {a}\n({b},) = await asyncio.gather(give{n}())",
    "async def give{n}():\n    return {a}\n{b} = await asyncio.create_task(give{n}())",
    "with contextlib.nullcontext({a}) as {b}:\n    pass",
    "@contextlib.contextmanager\ndef give{n}():\n    yield {a}\nwith give{n}() as {b}:\n    pass",
    "class Box{n}:\n    def __init__(self, value):\n        self.held{n} = value\n"
    "{b} = Box{n}({a}).held{n}",
    "@dataclasses.dataclass\nclass Box{n}:\n    held{n}: object\n{b} = Box{n}({a}).held{n}",
    "class Box{n}:\n    def __call__(self):\n        return {a}\n{b} = Box{n}()()",
    "class Box{n}:\n    @property\n    def held{n}(self):\n        return {a}\n"
    "{b} = Box{n}().held{n}",
    "match [{a}]:\n    case [{b}]:\n        pass",
]
CALLS = [
    "await {k}.run(text{n}['uppercase'], input_str='hi')",
    "await {k}.run(text{n}['uppercase'], input_vars=sk.ContextVariables('hi'))",
    "await {k}.run({k}.func('text', 'uppercase'), input_str='hi')",
]
READINGS = ["{r}.result", "{r}['input']", "{r}.variables.input", "{r}.error_occurred", "str({r})"]
HEAD = """\
import asyncio, contextlib, dataclasses, functools, queue, sys, types
import semantic_kernel as sk
from semantic_kernel.core_plugins import TextPlugin

async def main():
"""
# This runs every program in one process, since each SDK takes seconds to import.
RUN_ALL = """
import contextlib, glob, io, json, runpy
printed = {}
for name in glob.glob("program*.py"):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            runpy.run_path(name)
        except Exception as error:
            print("raises", repr(error))
    printed[name] = output.getvalue()
print(json.dumps(printed))
"""


def program(number):
    chance = random.Random(number)
    lines = [f"v{number}_0 = sk.Kernel()"]
    lines.append(f"text{number} = v{number}_0.import_plugin(TextPlugin(), 'text')")
    step = 0

    def carry():
        nonlocal step
        for _ in range(chance.randint(0, 3)):
            names = {"a": f"v{number}_{step}", "b": f"v{number}_{step + 1}"}
            lines.append(chance.choice(CARRIERS).format(n=f"{number}_{step}", **names))
            step += 1
        return f"v{number}_{step}"

    call = chance.choice(CALLS).format(k=carry(), n=number)
    step += 1
    lines.append(f"v{number}_{step} = {call}")
    lines.append(f"print({chance.choice(READINGS).format(r=carry())})")
    return HEAD + textwrap.indent("\n".join(lines), "    ") + "\n\nasyncio.run(main())\n"


def outputs(app, recipe):
    (python,) = prepare([recipe], print)
    return json.loads(subprocess.check_output([python, "-B", "-c", RUN_ALL], cwd=app.path))


@pytest.mark.long
def test_no_port_is_unmarked_and_different(app):
    count = int(os.environ.get("PLANDIFF_PROGRAMS", 150))
    for number in range(count):
        app.write(f"program{number}.py", program(number))
    commit(app.path)
    before = outputs(app, Recipe("old").with_sdk("0.5.1.dev0"))
    assert set(before.values()) == {"HI\n", "False\n"}

    marked = {leftover["file"] for leftover in app.port()["by_hand"]}
    after = outputs(app, Recipe("modern"))
    wrong = sorted(name for name in before.keys() - marked if after[name] != before[name])
    assert not wrong, "\n".join(after[name] + app.read(name)[len(HEAD) :] for name in wrong[:8])
    # To mark everything would be no port at all.
    assert len(marked) < 0.9 * count
    print(f"{count - len(marked)} of {count} programs were ported with no mark")
