"""Attaching to each module of the SDK when the program imports it, however late that is."""

import atexit
import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from . import constructors, invocations, log, plans, plugins, requests

_PLANNERS = "semantic_kernel.planners"
_OTHER_PLANNERS = {
    "basic_planner": "BasicPlanner",
    "action_planner": "ActionPlanner",
    "stepwise_planner": "StepwisePlanner",
    "function_calling_stepwise_planner": "FunctionCallingStepwisePlanner",
}
_WATCHERS: dict[str, Callable[[Any], None]] = {
    "dotenv.main": log.watch_dotenv,
    "openai._base_client": requests.watch_clients,
    "semantic_kernel.functions.kernel_function": invocations.watch_functions,
    "semantic_kernel.functions.kernel_function_decorator": constructors.watch_decorator,
    "semantic_kernel.functions.kernel_plugin": plugins.watch_folders,
    f"{_PLANNERS}.plan": invocations.watch_plans,
    f"{_PLANNERS}.sequential_planner.sequential_planner_parser": plans.watch_parser,
    **{
        f"{_PLANNERS}.{module}": partial(plans.watch_other_planner, name)
        for module, name in _OTHER_PLANNERS.items()
    },
}


def start(descriptor: int) -> None:
    log.open_log(descriptor)
    sys.meta_path.insert(0, _Finder())
    atexit.register(_report_missing_module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in _WATCHERS:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        with log.harmless():
            _WATCHERS[self.name](module)


def _report_missing_module() -> None:
    error = getattr(sys, "last_value", None)
    if isinstance(error, ModuleNotFoundError) and error.name:
        log.send("missing", error.name)
    elif sys.argv[:1] == ["-m"]:
        # Python replaces this with the module's file once it has found one.
        log.send("missing", sys.orig_argv[1].removeprefix("-m") or sys.orig_argv[2])
