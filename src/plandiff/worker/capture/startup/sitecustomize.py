"""Starts the observer, then removes every sign of having been on PYTHONPATH.

Python imports this by itself and goes on to run the program, so `__main__`, `sys.argv`,
`sys.path`, tracebacks and the exit code are the real ones.
"""

import importlib
import importlib.machinery
import importlib.util
import json
import os
import sys

# A name of its own, so that nothing of the host's becomes importable along with it.
PACKAGE = "_plandiff_worker"


def main() -> None:
    folder = os.path.dirname(__file__)
    sys.path.remove(folder)
    descriptor, own_path = json.loads(os.environ.pop("PLANDIFF_CAPTURE"))
    del os.environ["PYTHONPATH"]
    if own_path is not None:
        os.environ["PYTHONPATH"] = own_path

    worker = os.path.dirname(os.path.dirname(folder))
    spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(worker, "__init__.py"))
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{PACKAGE}.capture.observer").start(descriptor)

    # The interpreter may have a sitecustomize of its own, which this one has hidden.
    if importlib.machinery.PathFinder.find_spec(__name__):
        del sys.modules[__name__]
        importlib.import_module(__name__)


main()
