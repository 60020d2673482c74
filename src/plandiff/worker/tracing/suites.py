"""This module reports each test's outcome, when the program is a pytest or a unittest suite."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .patching import Function, around

# This maps each method by which unittest reports a test to the outcome, in pytest's words.
_UNITTEST_OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "error",
    "addSkip": "skipped",
    "addExpectedFailure": "xfailed",
    "addUnexpectedSuccess": "xpassed",
}


class Listener:
    """A Listener is told how a suite goes. pytest calls the methods that have its hooks' names."""

    def __init__(self, on_outcome: Callable[[str, str], None]) -> None:
        """`on_outcome` gets a test's name and outcome. A later outcome replaces an earlier one."""
        self.on_outcome = on_outcome
        self._is_xdist_worker = False

    def pytest_configure(self, config: Any) -> None:
        """Note whether this process only runs tests for another, which gets their reports too."""
        self._is_xdist_worker = hasattr(config, "workerinput")

    def pytest_collectreport(self, report: Any) -> None:
        """Report a file that could not be collected, or that was skipped as a whole."""
        if not (report.passed or self._is_xdist_worker):
            self.on_outcome(report.nodeid, "error" if report.failed else "skipped")

    def pytest_runtest_logreport(self, report: Any) -> None:
        """Report a test's own outcome, or that of a set-up or tear-down which did not pass."""
        if self._is_xdist_worker or (report.passed and report.when != "call"):
            return
        outcome = report.outcome
        if hasattr(report, "wasxfail"):
            outcome = "xpassed" if report.passed else "xfailed"
        elif report.failed and report.when != "call":
            outcome = "error"
        # A subtest's report has the id of its test, which is reported after it.
        is_subtest = hasattr(report, "context")
        if not is_subtest:
            self.on_outcome(report.nodeid, outcome)
        elif report.failed:
            self.on_outcome(f"{report.nodeid} {report.head_line.partition(' ')[2]}", outcome)


def watch(listener: Listener) -> None:
    """Have pytest and unittest tell `listener` of their tests, if the program imports them."""

    def add_plugin(get_config: Function, /, *args: Any, **kwargs: Any) -> Any:
        config = get_config(*args, **kwargs)
        config.pluginmanager.register(listener, "plandiff")
        return config

    def add_outcome(outcome: str, add: Function, result: Any, test: Any, /, *args: Any) -> Any:
        listener.on_outcome(test.id(), outcome)
        return add(result, test, *args)

    def add_subtest(add: Function, result: Any, test: Any, subtest: Any, error: Any) -> Any:
        if error:
            listener.on_outcome(subtest.id(), "failed")
        return add(result, test, subtest, error)

    around("_pytest.config:get_config", add_plugin)
    for method, outcome in _UNITTEST_OUTCOMES.items():
        around(f"unittest.result:TestResult.{method}", partial(add_outcome, outcome))
    around("unittest.result:TestResult.addSubTest", add_subtest)
