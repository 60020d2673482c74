"""Run programs where no plandiff is, each in a fork, so that the SDK is imported only once.

Each line of stdin is a JSON object that describes one run. The answer is a line with its exit code.
"""

import json
import os
import runpy
import signal
import sys
import traceback

import semantic_kernel.connectors.ai.open_ai  # noqa: F401

sys.dont_write_bytecode = True


def visit_in_place_of_serving(visits):
    import flask

    def run(app, host=None, port=None, **options):
        # Flask takes None for its default port.
        print("listens", host, port or 5000, options)
        for method, path, content in visits:
            response = app.test_client().open(path, method=method, json=content.get("json"))
            print(response.status, response.content_type, response.text)

    flask.Flask.run = run


def run_program(job):
    signal.alarm(20)
    os.chdir(job["folder"])
    os.environ.clear()
    os.environ.update(job["env"])
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    with open(job["input"]) as sys.stdin, open(job["output"], "w") as sys.stdout:
        sys.argv = [job["program"], *job["args"]]
        sys.path[0] = os.path.dirname(os.path.abspath(job["program"]))
        if job["visits"]:
            visit_in_place_of_serving(job["visits"])
        try:
            runpy.run_path(job["program"], run_name="__main__")
        except SystemExit as ending:
            return ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        except Exception:
            traceback.print_exc()
            return 1
    return 0


for line in sys.stdin:
    if (child := os.fork()) == 0:
        os._exit(run_program(json.loads(line)))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
