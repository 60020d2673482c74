"""Tracing the Python processes that a program starts, whether by a fork or afresh."""

import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from typing import Any

from .. import starting, wire
from ..channel import Channel, FileChannel
from ..tracing import blind_spots, draws, ordering, ports, rows, tracer, values
from ..tracing.patching import Function, around
from . import bytecode, hooks, isolation
from .recorder import LAST_CALL, ProgramRecorder

# Python's options under which it would not start the tracer.
_ISOLATING = re.compile(r"-[A-Za-z]*[EIS]")


def open_channel(job: wire.Job) -> Channel:
    os.makedirs(wire.beside(job), exist_ok=True)
    return FileChannel(wire.beside(job, "events"), job["id"])


def leave_word(job: wire.Job) -> None:
    """Before anything is audited. A child finds the job by way of its environment."""
    # Its variables are inherited, and may hold secrets.
    assert job["work"]["kind"] == "program"
    work = {"kind": "program", "visitor": job["work"]["visitor"]}
    told = {**job, "work": work, "env": dict.fromkeys(job["env"]), "dotenv": {}}
    with open(wire.beside(job, "job"), "w", encoding="utf-8") as file:
        json.dump(told, file)
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", PYTHONNOUSERSITE="1")
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [*job["pythonpath"], os.environ.get("PYTHONPATH")])
    )
    os.environ.update(starting.variables(sys.executable, "run.children", file.name, os.environ))


def follow(job: wire.Job) -> None:
    def wait(original: Function, /, *args: Any) -> Any:
        process, status = original(*args)
        ordering.follow([process * wire.CALLS_PER_PROCESS] if process else [])
        return process, status

    around("os:waitpid", wait)
    blind_spots.is_followed = _is_followed
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _become_a_child(job))
    ports.move_from_now(wire.beside(job, wire.PORTS_FOLDER))
    if job["work"]["kind"] == "program" and job["work"]["visitor"]:
        from . import serving

        serving.start(job, job["work"]["visitor"])


def start(job_file: str) -> None:
    """In a fresh process, before its first line."""
    with open(job_file, encoding="utf-8") as file:
        job = json.load(file)
    hooks.install()
    values.current.aliases = wire.aliases(job)
    isolation.adopt(job)
    channel = open_channel(job)
    blind_spots.watch(job, channel, bytecode.store or job["folder"])
    rows.watch(job, channel.send)
    tracer.consumer = ProgramRecorder(channel, job)
    ordering.follow([int(os.environ.get(LAST_CALL, "0"))])
    _become_a_child(job)
    follow(job)


def _become_a_child(job: wire.Job) -> None:
    assert isinstance(tracer.consumer, ProgramRecorder)
    tracer.consumer.move_to_child()
    isolation.seed_randomness(draws.seed_of_child(job["seed"], wire.beside(job)))
    # A pipe or a queue may order the processes' calls, unseen.
    blind_spots.note("order")


def _is_followed(words: Sequence[str], environment: Any) -> bool:
    if not words:
        return True
    variables = os.environ if environment is None else environment
    program = shutil.which(words[0], path=variables.get("PATH")) or ""
    folder, name = os.path.split(program)
    is_ours = folder == os.path.dirname(sys.executable) and name.startswith("python")
    is_isolated = words[1:] and _ISOLATING.fullmatch(words[1])
    return is_ours and not is_isolated and starting.is_in(variables)
