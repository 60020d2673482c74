"""Start a worker: `python -s path/to/__main__.py SIDE [--once] [PRELOAD...]`."""

import importlib
import importlib.util
import os
import sys

# A name of its own, so that nothing of the host's becomes importable along with it.
PACKAGE = "_plandiff_worker"


def main() -> None:
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    # The user's folders are never written to, and that includes __pycache__.
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    obstacle = importlib.import_module(f"{PACKAGE}.support").obstacle()
    if obstacle:
        sys.exit(obstacle)
    importlib.import_module(f"{PACKAGE}.process.startup").main(sys.argv[1:])


if __name__ == "__main__":
    main()
