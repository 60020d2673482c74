"""Start observing, in each Python process of a captured program."""

import atexit
import contextlib
import json
import sys

from .. import ownership, starting, wire
from ..sdk.adapter import release, sdk
from ..tracing import http, patching, tracer
from ..tracing.failures import incompatible_sdk_use
from . import log, plans, programs, stubs


def start(argument: str) -> None:
    """Connect to the host, and install the hooks that observe plans or the whole program.

    `sitecustomize` calls this by name. `argument` is a `wire.CaptureOptions` as JSON.
    """
    options: wire.CaptureOptions = json.loads(argument)
    if not options["is_whole"]:
        starting.remove_from_environment()
    log.open_log(options["address"])
    atexit.register(_report_missing_module)
    patching.guard = log.contain_errors
    observer = programs if options["is_whole"] else plans
    observer.install(options)
    stubs.watch(options["stubs"])
    tracer.trace_libraries()
    http.trace_clients()
    # If the SDK is not installed, the program itself will report that.
    with contextlib.suppress(ImportError):
        sdk().trace_calls()
        if options["stubs"]:
            sdk().trace_bodies()
        sdk().trace_planners()
        observer.trace_sdk()


def run_notebook(descriptor: int) -> None:
    """Run a notebook, whose path and cells are read from a descriptor, and print what it shows."""

    def show(event: wire.Event) -> None:
        if isinstance(event, wire.RemarkMade):
            log.note(event.text)
        elif isinstance(event, wire.OutputShown):
            print(event.text, end="", flush=True)

    with open(descriptor, encoding="utf-8") as file:
        file_name, cells = json.load(file)
    sys.path += ownership.TOOL_FOLDERS
    from .. import notebooks

    notebooks.run(file_name, cells, show, log.capture_folder())


def _report_missing_module() -> None:
    """Tell the host, at exit, if the program ended on a missing module or an unfit SDK release."""
    error = getattr(sys, "last_value", None)
    if error and (use := incompatible_sdk_use(error)):
        log.send(wire.Observed("unfit_uses", (use, release())))
    elif isinstance(error, ModuleNotFoundError) and error.name:
        log.send(wire.Observed("missing_modules", error.name))
    elif sys.argv and sys.argv[0] == "-m":
        # Python replaces "-m" with the module's file once it finds the module, so it found none.
        name = sys.orig_argv[1].removeprefix("-m") or sys.orig_argv[2]
        log.send(wire.Observed("missing_modules", name))
