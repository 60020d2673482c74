"""Who is called, and as whom, is compared."""

import pytest
from labels import LABELS

from plandiff.environments.interpreters import Recipe, prepare

ASK = """
import openai, os
client = {}
client.chat.completions.create(model="m", messages=[{{"role": "user", "content": "Hi"}}])
"""
AZURE = 'openai.AzureOpenAI(azure_endpoint="https://a.example", api_version="1", {})'
CASE = """
program: {old: old.py, modern: modern.py}
env: {MAIL_KEY: null, BILLING_KEY: null}
"""
IDENTITY = "azure_ad_token_provider=identity.get_bearer_token_provider(identity.{}(), '{}')"


@pytest.fixture
def judge(folder, monkeypatch):
    def both(old, modern, more="", head=""):
        folder.write("old.py", head + ASK.format(old))
        folder.write("modern.py", head + ASK.format(modern))
        return folder.result(CASE + more)

    monkeypatch.setenv("MAIL_KEY", "hush-mail")
    monkeypatch.setenv("BILLING_KEY", "hush-bill")
    return both


@pytest.mark.parametrize(
    ("old", "modern", "path"),
    [
        ("openai.OpenAI(base_url='https://gate.example/v1')", "openai.OpenAI()", ["address"]),
        ("openai.OpenAI(default_query={'team': 'a'})", "openai.OpenAI()", ["address"]),
        ("openai.OpenAI(organization='a')", "openai.OpenAI()", ["headers", "openai-organization"]),
        (
            "openai.OpenAI(default_headers={'X-Team': 'a'})",
            "openai.OpenAI()",
            ["headers", "x-team"],
        ),
        (
            "openai.OpenAI(api_key=os.environ['MAIL_KEY'])",
            "openai.OpenAI(api_key=os.environ['BILLING_KEY'])",
            ["credentials", 0],
        ),
        (
            AZURE.format("azure_ad_token_provider=lambda: os.environ['MAIL_KEY']"),
            AZURE.format("azure_ad_token_provider=lambda: os.environ['BILLING_KEY']"),
            ["credentials", 0],
        ),
    ],
)
def test_another_address_header_or_secret_is_a_difference(judge, old, modern, path):
    result = judge(old, modern, "compare: {ignore: settings}")
    assert [(d.cause, d.path) for d in result.differences] == [("model-destination", path)]
    assert "hush" not in result.model_dump_json()
    assert judge(old, modern, "compare: {ignore: destination}").verdict == "same"


@pytest.mark.parametrize(
    "client",
    ["openai.OpenAI()", AZURE.format("api_key='k'"), AZURE.format("azure_ad_token='t'")],
)
def test_what_each_release_of_the_client_adds_is_no_difference(judge, client):
    assert judge(client, client).differences == []


def test_an_azure_credential_makes_up_its_token_and_is_an_identity(folder, judge):
    (modern,) = prepare([Recipe("modern")], print)
    folder.write("plandiff.toml", f"[old]\ninterpreter = '{modern}'")
    scope = "https://cognitiveservices.azure.com/.default"
    default, cli = (
        AZURE.format(IDENTITY.format(kind, scope))
        for kind in ("DefaultAzureCredential", "AzureCliCredential")
    )
    head = "from azure import identity"
    result = judge(default, default, head=head)
    assert (result.verdict, result.unseen) == ("same", [])
    assert judge(default, cli, head=head).causes() == ["model-destination"]


def test_the_model_that_takes_a_planners_place_is_held_to_its_address(folder):
    folder.write("labels.py", LABELS)
    folder.write("old.py", 'import asyncio, labels\nasyncio.run(labels.planned("a"))')
    moved = "import os; os.environ['OPENAI_BASE_URL'] = 'https://other.example/v1'"
    port = 'import asyncio, labels\nasyncio.run(labels.chosen("Label it: a"))'
    folder.write("modern.py", f"{moved}\n{port}")
    result = folder.result(CASE + "plan: <plan><function.Text-upper/></plan>")
    assert result.causes() == ["model-destination"]


def test_a_variable_that_is_unset_stays_unset(judge, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://here.example")
    keyed, keyless = "openai.OpenAI(api_key='k')", "openai.OpenAI()"
    looks = "import os; assert 'AZURE_OPENAI_ENDPOINT' not in os.environ"
    result = judge(keyed, keyless, "unset: [OPENAI_*, AZURE_*]", looks)
    assert (result.old.status, result.modern.error.type) == ("completed", "OpenAIError")
