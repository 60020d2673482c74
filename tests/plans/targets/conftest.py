"""One small plugin, and a way to take plans of its functions to the module's `TARGET`."""

import pytest

PLUGIN = """
def strip(self, input: str) -> str:
    return input.strip()
def label(self, input: str, prefix: str) -> str:
    return f"{prefix}: {input}"
def nothing(self) -> None:
    return None
def fail(self) -> str:
    raise ValueError("no stock")
"""


@pytest.fixture
def target(request):
    return request.module.TARGET


@pytest.fixture
def run_steps(folder, target):
    """A `flow` is the text of a hand-written one, which finds the steps' names in `NAMES`."""
    folder.plugin(PLUGIN)

    def run(*steps, more="", flow=""):
        if flow:
            folder.write("flow.py", f"NAMES = {steps!r}\n{flow}")
            more = "flow: flow.py:run"
        plan = "".join(f"<function.p-{step}/>" for step in steps)
        return folder.result(
            f"target: {target}\nplugins: {{p: 'plugin.py:P'}}\narguments: {{input: ' tea '}}\n"
            f"plan: <plan>{plan}</plan>\n{more}"
        )

    return run
