"""What each SDK sends to the model for one prompt, and what it makes of the reply."""

import json

SAVE = """
    def save(self, input: str) -> str:
        with sqlite3.connect("orders.db") as database:
            database.execute("CREATE TABLE orders (name)")
            database.execute("INSERT INTO orders VALUES (?)", [input])
        return "saved"
    def fail(self) -> str:
        raise ValueError("no stock")
"""


def ask(folder, template, arguments="{input: x}", more="compare: {ignore: settings}"):
    folder.plugin(SAVE, header="import sqlite3")
    folder.write("Writer/ask/skprompt.txt", template)
    folder.write("Writer/ask/config.json", json.dumps({"schema": 1, "description": "ask"}))
    return folder.result(f"""
        plan: <plan><function.Writer-ask/></plan>
        plugins: {{Writer: Writer, Orders: "plugin.py:P"}}
        arguments: {arguments}
        {more}
    """)


def messages(trace):
    return [(m["role"], m["content"]) for r in trace.all_requests() for m in r.messages]


def test_only_the_old_sdk_sends_default_settings(folder):
    result = ask(folder, "Say {{$input}}", more="")
    (old,), (modern,) = result.old.all_requests(), result.modern.all_requests()
    assert (old.settings["max_tokens"], old.settings["temperature"]) == (256, 0)
    assert modern.settings == {"model": old.settings["model"], "stream": False}
    assert result.old.result == result.modern.result != ""
    assert (result.verdict, result.causes()) == ("diverged", ["model-settings"])


def test_markup_in_a_variable_splits_the_old_prompt(folder):
    result = ask(folder, "{{$input}}", '{input: "a <b>c</b> d"}')
    assert messages(result.old) == [("system", "a"), ("user", "d")]
    assert messages(result.modern) == [("user", "a <b>c</b> d")]
    assert result.old.result != result.modern.result
    assert result.causes() == ["prompt-changed"]


def test_an_ampersand_costs_the_old_prompt_its_roles(folder):
    template = '<message role="system">Be brief</message><message role="user">{{$input}}</message>'
    result = ask(folder, template, '{input: "A&B"}')
    assert messages(result.old) == [("user", template.replace("{{$input}}", "A&B"))]
    assert messages(result.modern) == [("system", "Be brief"), ("user", "A&B")]
    assert result.causes() == ["prompt-changed"]


def test_an_escaped_value_reaches_sqlite_behind_identical_prompts(folder):
    result = ask(folder, "Order: {{Orders.save $input}}", '{input: "A&B"}')
    assert messages(result.old) == messages(result.modern) == [("user", "Order: saved")]
    rows = [t.effects["files"]["orders.db"]["orders"]["added"] for t in (result.old, result.modern)]
    assert rows == [[{"name": "A&B"}], [{"name": "A&amp;B"}]]
    assert "files" in [difference.field for difference in result.differences]
    assert (result.verdict, result.causes()) == ("diverged", ["template-escaping"])


def test_the_modern_sdk_refuses_a_list_or_dict_that_the_prompt_never_uses(folder):
    for unused in ("[a]", "{a: b}"):
        result = ask(folder, "Say {{$input}}", f"{{input: x, unused: {unused}}}")
        assert messages(result.old) == [("user", "Say x")]
        assert result.modern.error.type == "NotImplementedError"
        assert result.causes() == ["template-argument"]


def test_the_old_sdk_sends_a_list_as_text(folder):
    result = ask(folder, "Say {{$items}}", "{input: x, items: [a, b]}")
    assert (messages(result.old), messages(result.modern)) == ([("user", "Say ['a', 'b']")], [])
    assert result.causes() == ["template-argument"]


def test_the_old_sdk_asks_although_a_nested_function_raised(folder):
    result = ask(folder, "Stock: {{Orders.fail}}")
    assert (messages(result.old), messages(result.modern)) == ([("user", "Stock:")], [])
    assert str(result.modern.error) == "ValueError: no stock"
    assert result.causes() == ["swallowed-error"]


def test_only_the_old_sdk_needs_usage_in_a_reply(folder):
    result = ask(folder, "Say", more="model: {usage: false, replies: [{match: Say, reply: hi}]}")
    assert result.old.steps[0].error and result.modern.result == "hi"
    assert result.causes() == ["reply-without-usage", "model-settings"]


def test_both_sides_try_three_times(folder):
    for status in (429, 500):
        model = f"model: {{replies: [{{match: Say, status: {status}}}]}}"
        result = ask(folder, "Say", more=model)
        for trace in (result.old, result.modern):
            assert [request.status for request in trace.all_requests()] == [status] * 3
        assert result.causes() == ["swallowed-error", "model-settings"]
