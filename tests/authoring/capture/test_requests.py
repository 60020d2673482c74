"""An app that calls a service is captured once, and its case never calls that service again."""

import shutil
from pathlib import Path

import pytest
from clients import CLIENTS, POSTING

APP = """
import asyncio, sys
from semantic_kernel import Kernel
from semantic_kernel.functions import KernelArguments
from semantic_kernel.planners.sequential_planner.sequential_planner_parser import (
    SequentialPlanParser,
)

async def main():
    kernel = Kernel()
    {adding}
    for input in sys.argv[1:]:
        plan = SequentialPlanParser.to_plan_from_xml({plan!r}, "go", kernel)
        print(await plan.invoke(kernel, KernelArguments(input=input)))

asyncio.run(main())
"""
SPEC = Path(__file__).parents[3] / "cases/pets/pets.openapi.yaml"


def test_each_client_is_recorded_replayed_and_compared(folder, service):
    pay = f"""
        async def pay(self, input: str) -> str:
            amount = 5 if OLD else AMOUNT
            headers = {{"Authorization": "Bearer made-up-key-77"}}
            answer = await post(input, "{service.url}/pay/" + input, {{"amount": amount}}, headers)
            return str(json.loads(answer)["receipt"])
    """
    header = (
        POSTING + "from importlib.metadata import version\nOLD = version('semantic-kernel') < '1'\n"
    )
    folder.plugin(pay, header=header + "AMOUNT = 5")
    adding = "from plugin import P; kernel.add_plugin(P(), 'P')"
    folder.write("app.py", APP.format(adding=adding, plan="<plan><function.P-pay/></plan>"))
    captured = folder.plandiff("capture", "--output", "cases", "--", "app.py", *CLIENTS)
    assert (captured.stdout.split(), len(service.seen)) == (list("123456"), 6), captured.stderr
    assert "network: replay" in (folder.path / "cases/go.yaml").read_text()
    assert not any("made-up-" in file.read_text() for file in (folder.path / "cases").iterdir())

    assert "6 runs: 6 same " in folder.plandiff("run", "cases").stdout
    folder.plugin(pay, header=header + "AMOUNT = 500")
    changed = folder.plandiff("run", "cases")
    assert (changed.returncode, changed.stdout.count("request-changed: ")) == (1, 6)
    assert len(service.seen) == 6


@pytest.mark.long
def test_an_openapi_plugin_is_found_by_capture_and_init(folder, service):
    folder.write("specs/pets.yaml", SPEC.read_text().replace("https://pets.example", service.url))
    plan = """<plan><function.Pets-listPets query_params='{"kind": "$input"}'/></plan>"""
    adding = "kernel.add_plugin_from_openapi('Pets', 'specs/pets.yaml')"
    folder.write("app.py", APP.format(adding=adding, plan=plan))
    folder.plandiff("capture", "--output", "cases", "--", "app.py", "cat")
    assert "openapi: ../specs/pets.yaml" in (folder.path / "cases/go.yaml").read_text()
    assert "drops query_params" in " ".join(folder.plandiff("run", "cases").stdout.split())
    assert "1 run: 1 same" in folder.plandiff("run", "cases", "--preserve").stdout
    assert [path for _, path, _ in service.seen] == ["/v1/pets?kind=cat"]

    shutil.rmtree(folder.path / "cases")
    folder.write("plan.xml", plan)
    assert folder.plandiff("init", "plan.xml").returncode == 0
    assert "openapi: ../specs/pets.yaml" in (folder.path / "cases/plan.yaml").read_text()
