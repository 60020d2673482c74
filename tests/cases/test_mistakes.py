import pytest

from plandiff import limits

BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(9))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "line", "key", "words"),
    [
        ("timout: 3", 2, "timout", "'timeout'?"),
        ("runs:\n- expect:\n    reslt: x", 4, "runs[1].expect.reslt", "'result'?"),
        ("plugins:\n  use: {old: {use: 'a:A', wiht: {}}}", 3, "plugins.use.old.wiht", "'with'?"),
        ("memory:\n- {id: a, text: t, metdata: x}", 3, "memory[1].metdata", "'metadata'?"),
        ("pause: {after: 1, answer: {reslt: x}}", 2, "pause.answer", "{result: TEXT}"),
        ("pythonpath: [src]", 2, "pythonpath", "plandiff.toml"),
        ("goal: a\ngoal: b", 3, "goal", "also on line 2"),
        ("format: 3\nnew_key: 1", 2, "format", "Upgrade"),
        ("timeout: 0", 2, "timeout", "greater than 0"),
        ("timeout: inf", 2, "timeout", "finite"),
        ("timeout: 30s", 2, "timeout", "without a unit"),
        ("goal: [a]", 2, "goal", "must be text"),
        ("runs: []", 2, "runs", "no runs"),
        ("runs:", 2, "runs", "no runs"),
        ("runs: {name: a}", 2, "runs", "a list"),
        ("runs:\n- abc", 3, "runs[1]", "keys and values"),
        ("runs:\n- name: a\n- name: a", 4, "runs[2].name", "line 3"),
        ("runs:\n- seed: 1\n- seed: 1", 4, "runs[2]", "line 3"),
        ("expect: {}", 2, "expect", "check nothing"),
        ("runs:\n- expect:", 3, "runs[1].expect", "check nothing"),
        ("expect:\n  result:", 3, "expect.result", "check nothing"),
        ("expect: {status: complete}", 2, "expect.status", "'completed'?"),
        ("faults: [{step: 1, raise: Timeouterror}]", 2, "faults[1].raise", "'TimeoutError'?"),
        ("faults: [{raise: OSError}]", 2, "faults[1]", "step or function"),
        ("faults: [{step: 1}]", 2, "faults[1]", "'raise' is missing"),
        ("edits:\n- remove: 1\n- remove: 2", 4, "edits[2]", "no step 2"),
        ("edits: [{step: 1}]", 2, "edits[1]", "{step, set}"),
        ("edits: [{step: 1, set: {}}]", 2, "edits[1].set", "empty"),
        ("flow: a:b\nruns:\n- edits: [{remove: 1}]", 4, "runs[1].edits", "flow: null"),
        ("flow: gone.py:run", 2, "flow", "no file 'gone.py'"),
        ("kernel: gone.py:build", 2, "kernel", "no file 'gone.py'"),
        ("plugins: {My-Text: 'a:A'}", 2, "plugins.My-Text", "letters"),
        ("plugins: {A: a.py}", 2, "plugins.A", "a.py:name"),
        ("runs:\n- plan_file: gone.xml", 3, "runs[1].plan_file", "no file"),
        ("plan_file: case.yaml", 2, "plan_file", "Keep plan or plan_file"),
        ("runs:\n- plan: null", 3, "runs[1]", "no plan"),
        ("files:\n- gone.db", 3, "files[1]", "no file or folder"),
        ("files: {a/../../x: case.yaml}", 2, "files.a/../../x", "outside"),
        ("files: {/x: case.yaml}", 2, "files./x", "outside"),
        ("stubs: {A.b: {returns: 1}}", 2, "stubs.A.b", "Plugin-function"),
        ("model: {replies: [{match: (, reply: a}]}", 2, "model.replies[1].match", "regular"),
        ("clock: 01/02/2024", 2, "clock", "ISO"),
        ("arguments: {input:abc}", 2, "input:abc", "space after a colon"),
        ("arguments: {input: Hello, world}", 2, "world", "has a comma"),
        ("arguments:\n  \xa0input: abc", 3, "\xa0input", "no-break space"),
        ("goal:\xa0a\nseed: 1", 3, "", "Line 2 has a no-break space"),
        ("goal: !env X", 2, "", "tag !env"),
        ("arguments:\n\tx: 1", 3, "", "tabs"),
        ("goal: \x1b", 2, "", "U+001B"),
        ("---\nplan: x", 3, "", "one YAML document"),
        ("arguments: &a {x: *a}", 2, "", "recursive"),
        pytest.param("goal: " + "[" * 5000, 2, "", "limit on nesting", id="deep"),
        pytest.param(TOWER, 51, "", "limit on nesting", id="deep aliases"),
        pytest.param(BOMB, 8, "", "limit on values", id="wide aliases"),
        pytest.param("runs:\n- plan: " + "<a>" * 99, 3, "runs[1].plan", "nesting", id="deep plan"),
    ],
)
def test_a_mistake_has_its_line_key_and_remedy(folder, text, line, key, words):
    folder.write("case.yaml", folder.plan + text)
    (mistake,) = folder.mistakes()
    assert (mistake.file.name, mistake.line, mistake.key) == ("case.yaml", line, key)
    assert words in str(mistake)


def test_every_mistake_of_every_file_is_listed(folder):
    folder.write("a.yaml", folder.plan + "seed: x\nflow: gone.py:f\nruns:\n- gaol: g")
    folder.write("b.yaml", "plan: [")
    found = [(mistake.file.name, mistake.line) for mistake in folder.mistakes()]
    assert found == [("a.yaml", 2), ("a.yaml", 3), ("a.yaml", 5), ("b.yaml", 1)]


def test_a_fault_cannot_count_steps_without_a_plan(folder):
    folder.write("a.yaml", "flow: {old: 'a:b', modern: 'a:c'}\nfaults: [{step: 1, raise: OSError}]")
    assert [mistake.key for mistake in folder.mistakes()] == ["faults[1].step"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["case.yaml", "plan.xml", "plandiff.toml"])
def test_another_encoding_is_named(folder, name, encoding):
    folder.write("case.yaml", "plan_file: plan.xml")
    folder.write("plan.xml", "<plan/>")
    folder.write(name, "# café".encode(encoding))
    (mistake,) = folder.mistakes()
    assert (mistake.file.name, mistake.suggestion) == (name, "Save it as UTF-8.")


def test_the_limit_on_size(folder):
    folder.write("case.yaml", b"#" * (limits.FILE_BYTES + 1))
    assert "limit on size" in folder.mistakes()[0].problem


def test_a_markdown_fence_is_named(folder):
    folder.write("case.yaml", f"```yaml\n{folder.plan}```\n")
    assert "Markdown fence" in folder.mistakes()[0].suggestion
