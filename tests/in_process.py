"""Running plandiff's commands inside the test process, on workers that all the tests share.

A new process would import both SDKs again, which takes seconds. The workers are the real ones, and
each run still has a fork of its own.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, chdir, contextmanager
from unittest import mock

from plandiff import cli
from plandiff.cli import console
from plandiff.runtime import workers

# Each holds an SDK in memory.
MOST_WORKERS = 12
# These change from test to test, and no worker reads them.
IGNORED_VARIABLES = ("PYTEST_CURRENT_TEST", "COLUMNS", "GITHUB_", "GIT_", "PWD")

# What the running `capture` was given for its app. A replay has those from the case, so they need
# no worker of their own.
variables_for_the_app = set()


class SharedWorkers:
    """Lends out a running worker wherever a pool would start an identical one."""

    def __init__(self, scratch):
        self._scratch = scratch
        self._numbers = itertools.count(1)
        self._running = {}
        self._loans = defaultdict(list)

    def lend(self, python, side, preload, scratch, tools=None):
        """Take the place of `start_worker`."""
        with mock.patch.dict(os.environ):
            for name in variables_for_the_app:
                del os.environ[name]
            return self._lend(python, side, preload, scratch, tools)

    def _lend(self, python, side, preload, scratch, tools):
        variables = workers.worker_environment().items()
        inherited = frozenset(v for v in variables if not v[0].startswith(IGNORED_VARIABLES))
        kind = python, side, tuple(preload), tools, inherited, os.environ.get("PLANDIFF_NO_FORK")
        # A pool that asks again, while its first is usable, wants one to warm other packages in.
        earlier = self._loans[scratch.parent, kind]
        key = kind, scratch if any(loan.is_usable for loan in earlier) else None
        worker = self._running.pop(key, None)
        if worker and not worker.is_usable:
            end(worker)
            worker = None
        if worker is None:
            # Its own folder has to outlast the pool that asked first.
            with chdir(self._scratch):
                own_folder = self._scratch / str(next(self._numbers))
                worker = workers.start_worker(python, side, preload, own_folder, tools)
        self._running[key] = worker
        if len(self._running) > MOST_WORKERS:
            end(self._running.pop(next(iter(self._running))))
        scratch.mkdir(parents=True, exist_ok=True)
        earlier.append(Loan(worker, self._numbers))
        return earlier[-1]

    def close(self):
        for worker in self._running.values():
            end(worker)


class Loan:
    """A shared worker, as one pool sees it. The pool cannot stop it."""

    def __init__(self, worker, job_numbers):
        self._worker = worker
        self._job_numbers = job_numbers
        self._is_returned = False

    @property
    def is_usable(self):
        return not self._is_returned and self._worker.is_usable

    def submit(self, job):
        # Each pool counts its jobs from 1.
        return self._worker.submit({**job, "id": next(self._job_numbers)})

    def stop(self):
        self._is_returned = True

    def wait(self):
        pass


def end(worker):
    worker.stop()
    worker.wait()


def run(arguments, cwd, env, stdin=""):
    """Run a command as `subprocess.run` would, with `env` added to the environment."""
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        files[0].write(stdin.encode())
        files[0].seek(0)
        if arguments[:1] == ["capture"]:
            variables_for_the_app.update(env.keys() - os.environ.keys())
            stack.callback(variables_for_the_app.clear)
        with chdir(cwd), mock.patch.dict(os.environ, env), standard_streams(files):
            # It has measured the terminal of the command before.
            console.stdout.cache_clear()
            code = cli.run_command(arguments)
        printed = []
        for file in files[1:]:
            file.seek(0)
            printed.append(file.read().decode())
    return subprocess.CompletedProcess(arguments, code or 0, *printed)


@contextmanager
def standard_streams(files):
    """Make three files the standard streams, for this process and for those that it starts."""
    saved = [os.dup(number) for number in range(3)]
    for number, file in enumerate(files):
        os.dup2(file.fileno(), number)
    try:
        with (
            open(1, "w", encoding="utf-8", closefd=False) as stdout,
            open(2, "w", encoding="utf-8", closefd=False) as stderr,
            mock.patch.multiple(sys, stdout=stdout, stderr=stderr),
        ):
            yield
    finally:
        for number, descriptor in enumerate(saved):
            os.dup2(descriptor, number)
            os.close(descriptor)
