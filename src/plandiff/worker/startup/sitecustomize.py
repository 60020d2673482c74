"""Starts the module that `starting.variables` names. Any Python 3 has to be able to read this.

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
    home, module, argument = json.loads(os.environ.get("PLANDIFF_START", "[0, 0, 0]"))
    # The program may start another Python, which has no part in this.
    if home == os.path.dirname(sys.executable):
        package = os.path.join(os.path.dirname(folder), "__init__.py")
        spec = importlib.util.spec_from_file_location(PACKAGE, package)
        assert spec is not None
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        importlib.import_module(PACKAGE + "." + module).start(argument)

    # The interpreter may have a sitecustomize of its own, which this one has hidden.
    if importlib.machinery.PathFinder.find_spec(__name__):
        del sys.modules[__name__]
        importlib.import_module(__name__)


main()
