"""A conversation has one common form on both APIs, and any change to what is said shows in it."""

from hypothesis import given
from hypothesis import strategies as st

from plandiff import chats
from plandiff.cases.model_settings import split_by_cause
from plandiff.replay import rendering
from plandiff.replay.translation import StoredConversations
from plandiff.trace import Request, same

TEXTS = st.text(min_size=1, max_size=8)
# Each turn is what the user says, the results of the tools that are called, and the answer.
TURNS = st.lists(st.tuples(TEXTS, st.lists(TEXTS, max_size=2), TEXTS), min_size=1, max_size=3)


def messages_of(turns):
    messages = []
    for number, (question, results, answer) in enumerate(turns):
        messages.append({"role": "user", "content": question})
        ids = [f"call-{number}-{index}" for index in range(len(results))]
        function = {"name": "P-f", "arguments": "{}"}
        if results:
            calls = [{"id": id_, "type": "function", "function": function} for id_ in ids]
            messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        for id_, result in zip(ids, results, strict=True):
            messages.append({"role": "tool", "tool_call_id": id_, "content": result})
        messages.append({"role": "assistant", "content": answer, "name": "Clerk"})
    return [*messages, {"role": "user", "content": "Bye"}]


def on_the_chat_api(messages):
    system = {"role": "system", "content": "Be brief.", "name": "Clerk"}
    request = Request(kind=chats.CHAT, messages=[system, *messages])
    return chats.in_common_form(request).messages


def on_the_responses_api(messages, *, stores):
    """Send the conversation reply by reply, and return the common form of the last request."""
    server, settings, items = StoredConversations(), {"instructions": "Be brief."}, []
    for number, message in enumerate(messages):
        if message["role"] == "user":
            items.append(
                {"role": "user", "content": [{"type": "input_text", "text": message["content"]}]}
            )
        elif message["role"] == "tool":
            output = {"call_id": message["tool_call_id"], "output": message["content"]}
            items.append({"type": "function_call_output", **output})
        elif stores:
            reply = {"id": f"resp_{number}", "output": rendering.output_items(message)}
            server.store(Request(kind=chats.RESPONSES, messages=items, settings=settings), reply)
            settings, items = settings | {"previous_response_id": reply["id"]}, []
        else:
            items += rendering.output_items(message)
    request = Request(kind=chats.RESPONSES, messages=items, settings=settings)
    request.chat = server.whole_chat(request)
    return chats.in_common_form(request).messages


@given(TURNS, TURNS, st.booleans())
def test_the_apis_agree_just_where_the_conversations_do(turns, other, stores):
    common = on_the_responses_api(messages_of(turns), stores=stores)
    assert common == on_the_chat_api(messages_of(turns))
    assert (common == on_the_chat_api(messages_of(other))) == (turns == other)


def test_names_count_where_they_tell_agents_apart():
    def said_by(*names):
        return on_the_chat_api([{"role": "assistant", "content": "Hm", "name": n} for n in names])

    assert said_by("Poet", "Poet") == said_by("Clerk", "Clerk")
    assert said_by("Poet", "Clerk") != said_by("Clerk", "Poet")


def test_settings_differ_only_in_what_the_model_could_notice():
    def differ(*sides):
        requests = (Request(kind=chats.CHAT, messages=[], settings=each) for each in sides)
        groups = split_by_cause(*(chats.in_common_form(each).settings for each in requests))
        return any(not same(old, modern) for old, modern in groups)

    assert not differ({"temperature": 0.0, "parallel_tool_calls": True}, {"temperature": 0})
    assert differ({"temperature": 0.5}, {"temperature": 0})
    assert differ({"parallel_tool_calls": False}, {})


def schema_of(properties, **more):
    tool = {"type": "function", "name": "f", "parameters": {"properties": properties, **more}}
    request = Request(kind=chats.CHAT, messages=[], settings={"tools": [tool]})
    return chats.in_common_form(request).settings["tools"][0]["function"]["parameters"]


def test_a_schema_loses_its_decoration_and_keeps_its_meaning():
    plain = {"title": {"type": "string"}, "default": {"type": "string", "enum": ["a"]}}
    decorated = {
        "title": {"anyOf": [{"type": "string"}, {"type": "null"}], "title": "T", "default": None},
        "default": {"$ref": "#/$defs/Kind"},
    }
    definitions = {"$defs": {"Kind": {"type": "string", "enum": ["a"], "title": "Kind"}}}
    assert (
        schema_of(decorated, **definitions)
        == schema_of(plain, required=[])
        == {"properties": plain}
    )
    assert schema_of(plain, required=["title"]) != schema_of(plain)


def test_only_an_evident_new_name_is_matched():
    old = ["Stock-count", "Till-count", "Stock-shelf", "Stock-Names", "Till-open"]
    modern = ["count", "shelf", "stock_names", "close", "Till-open"]
    assert chats.old_names_of(modern, old) == {"shelf": "Stock-shelf", "stock_names": "Stock-Names"}
