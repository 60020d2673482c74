"""The loopback model's answers, held to the `openai` package's own types."""

import base64
import json
from array import array
from dataclasses import replace
from pathlib import Path

import openai
import pytest
from sketches import run_of

from plandiff.cases.case import Answer
from plandiff.cases.tables import Model, Reply, ToolCall
from plandiff.redaction.redactor import Redactor
from plandiff.replay import protocol, rendering, verbatim
from plandiff.replay.conversation import Conversation
from plandiff.replay.goals import GoalPlans
from plandiff.replay.recordings import Recording, RunIdentity
from plandiff.replay.server import ModelServer
from plandiff.trace import Request

SCRIPT = (
    Reply("Sort", calls=(ToolCall("Post-sort", {"codes": ["B"]}),)),
    Reply('say "hi"', "hello there"),
)
HI = [{"role": "user", "content": [{"type": "text", "text": 'say "hi"'}]}]
TOOL = {"name": "Post-sort", "parameters": {}}


@pytest.fixture
def client():
    """It refuses a response that does not fit its types."""
    server = ModelServer()
    asker = RunIdentity("run", Redactor())
    run = replace(run_of(), model=Model(replies=SCRIPT))
    goals = GoalPlans(run, None, list)
    url = server.begin(Conversation(run.model, Recording(Path("none")), asker, None, goals), None)
    yield openai.OpenAI(api_key="none", base_url=url, _strict_response_validation=True)
    server.close()


def test_embeddings(client):
    def embed(input, **options):
        return [
            item.embedding
            for item in client.embeddings.create(
                model="e", input=input, encoding_format="float", **options
            ).data
        ]

    assert [len(vector) for vector in embed(["a", "b"], dimensions=512)] == [512, 512]
    assert (len(embed([1, 2, 3])), len(embed([[1], [2]]))) == (1, 2)
    body = {"model": "e", "input": "a", "encoding_format": "base64"}
    packed = client.post("/embeddings", body=body, cast_to=object)["data"][0]["embedding"]
    assert [list(array("f", base64.b64decode(packed)))] == embed("a")


def test_a_streamed_chat_has_every_choice_and_its_usage_if_asked(client):
    options = {"model": "m", "messages": HI, "stream": True, "n": 2}
    *chunks, last = client.chat.completions.create(
        **options, stream_options={"include_usage": True}
    )
    texts = [
        "".join(c.delta.content for k in chunks for c in k.choices if c.index == n) for n in (0, 1)
    ]
    assert (texts, last.choices, last.usage.total_tokens) == (["hello there"] * 2, [], 2)
    assert not any(chunk.usage for chunk in client.chat.completions.create(**options))


def test_scripted_calls_need_tools_on_offer(client):
    def ask(**options):
        messages = [{"role": "user", "content": "Sort"}]
        return client.chat.completions.create(model="m", messages=messages, **options).choices[0]

    choice = ask(tools=[{"type": "function", "function": TOOL}])
    assert (choice.finish_reason, choice.message.tool_calls[0].function.arguments) == (
        "tool_calls",
        '{"codes": ["B"]}',
    )
    assert ask(functions=[TOOL]).message.function_call.name == "Post-sort"
    assert ask().message.tool_calls is None


def test_completions(client):
    assert client.completions.create(model="m", prompt='say "hi"').choices[0].text == "hello there"


def test_responses_whole_and_streamed(client):
    assert client.responses.create(model="m", input='say "hi"').output_text == "hello there"
    tools = [{"type": "function", "strict": False, **TOOL}]
    for input, kind in (('say "hi"', "message"), ("Sort", "function_call")):
        with client.responses.stream(model="m", input=input, tools=tools) as stream:
            deltas = "".join(event.delta for event in stream if event.type.endswith(".delta"))
            assert [item.type for item in stream.get_final_response().output] == [kind]
        assert deltas in ("hello there", '{"codes": ["B"]}')


CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
MESSAGES = {
    "length": {"content": "cut sh"},
    "stop": {"content": None, "refusal": "I cannot"},
    "function_call": {"content": None, "function_call": CALL["function"]},
    "tool_calls": {"content": "wait", "tool_calls": [CALL, CALL | {"id": "d"}]},
}


def test_a_whole_reply_survives_a_recording_whether_streamed_or_not():
    choices = [
        {"message": {"role": "assistant", **m}, "finish_reason": why} for why, m in MESSAGES.items()
    ]
    reply = {
        "choices": choices,
        "usage": {"prompt_tokens": 7, "completion_tokens": 8, "total_tokens": 15},
    }
    settings = {"n": len(choices), "stream_options": {"include_usage": True}}
    request = Request(kind="chat/completions", messages=HI, settings=settings)
    assert protocol.unwrap(request.kind, rendering.render_response(request, reply)) == reply
    events = [f"data: {json.dumps(event)}\n\n" for event in rendering.render_stream(request, reply)]
    streamed = verbatim.reply_of(Answer(200, {}, events), {"stream": True})
    assert verbatim.content_of(request.kind, streamed) == reply
