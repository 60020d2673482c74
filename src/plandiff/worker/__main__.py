"""Start a worker: `python -s path/to/__main__.py SIDE [--once] [PRELOAD...]`."""

import importlib
import importlib.util
import os
import sys

# The worker is imported under this name and not as `plandiff.worker`, so that none of the host's
# packages become importable along with it.
PACKAGE = "_plandiff_worker"


def main() -> None:
    """Load the worker's package and run it, or exit with the reason if this Python is unfit."""
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    # The user's folders are never written to, and that includes __pycache__.
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    problem = importlib.import_module(f"{PACKAGE}.support").why_unsupported()
    if problem:
        sys.exit(problem)
    importlib.import_module(f"{PACKAGE}.process.startup").main(sys.argv[1:])


if __name__ == "__main__":
    main()
