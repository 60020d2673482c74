"""Start the tracer in a new Python process, as the variables from `starting.py` direct.

Python imports this module by itself and then runs the program, so `__main__`, `sys.argv`,
`sys.path`, tracebacks and the exit code are the real ones. Every Python 3 has to be able to parse
this file.
"""

import importlib
import importlib.machinery
import importlib.util
import json
import os
import sys

# The worker is imported under this name and not as `plandiff.worker`, so that none of the host's
# packages become importable along with it.
PACKAGE = "_plandiff_worker"


def main() -> None:
    """Call `start` in the module that PLANDIFF_START names, then run any other sitecustomize."""
    folder = os.path.dirname(__file__)
    sys.path.remove(folder)
    python_folder, module, argument = json.loads(os.environ.get("PLANDIFF_START", "[0, 0, 0]"))
    # The program may start a Python from another environment, which is not traced.
    if python_folder == os.path.dirname(sys.executable):
        package_file = os.path.join(os.path.dirname(folder), "__init__.py")
        spec = importlib.util.spec_from_file_location(PACKAGE, package_file)
        assert spec is not None
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        importlib.import_module(PACKAGE + "." + module).start(argument)

    # The interpreter may have a sitecustomize of its own, which this file has hidden.
    if importlib.machinery.PathFinder.find_spec(__name__):
        del sys.modules[__name__]
        importlib.import_module(__name__)


main()
