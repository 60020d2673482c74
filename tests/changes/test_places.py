"""A difference names the lines behind it, on the real SDKs."""

import pytest
from labels import notebook

HEAD = "import asyncio, urllib.request\nfrom labels import build, explicit\n"
ONE_RUN = "program: ../main.py\nruns: [{}]"


def first_difference(done):
    return done.report["runs"][0]["differences"][0]


def test_output_names_the_line_that_printed_it_and_only_the_changes_before(app):
    main = f"""{HEAD}label = asyncio.run(explicit("a"))
print("Dear customer,")
api_key = "hunter2-hunter2"  # becomes: api_key = "hunter3-hunter3"
print("your label is", end=" ")
print(label)  # becomes: print(label.lower())
print("Bye")  # becomes: print('Bye')
"""
    app.commit({"main.py": main}, ONE_RUN)
    done = app.run()
    assert "where printed at main.py:7 change main.py:5,7 ran on the way here" in done.words
    (hunk,) = first_difference(done)["changes"]
    assert "\n-print(label)\n" in hunk["diff"] and "\n+print(label.lower())" in hunk["diff"]
    assert "hunter" not in str(done.report)


def test_a_value_names_its_function_and_that_functions_hunk_comes_first(app):
    labels = (app.path / "labels.py").read_text()
    labels = labels.replace(
        "input.upper()",
        "input.upper()  # becomes: return input.replace('b', 'B').replace('a', 'b')",
    )
    main = f"""{HEAD}asyncio.run(explicit("b"))
text = "a"  # becomes: text = 'a'
asyncio.run(explicit(text))
"""
    app.commit({"main.py": main, "labels.py": labels}, ONE_RUN)
    words = app.run().words
    assert (
        "where called at labels.py:30, defined at labels.py:7 change labels.py:9, main.py:4"
        in words
    )


def test_requests_name_the_line_that_made_them(app):
    main = f"""{HEAD}kernel = build()
async def ask():
    await kernel.invoke_prompt(function_name="f", plugin_name="P", prompt=text)
text = "Hi"  # becomes: text = "Ho"
asyncio.run(ask())
body = b"1"  # becomes: body = b"2"
urllib.request.urlopen("https://shop.invalid/pay", body)
"""
    case = "model: {replies: [{reply: ok}]}\nhttp: [{match: POST, body: paid}]\n"
    app.commit({"main.py": main}, case + ONE_RUN)
    words = app.run().words
    assert "where requested at main.py:5 change main.py:6 ran" in words
    assert "where requested at main.py:9 change main.py:6,8 ran" in words
    assert "add `compare: {ignore: [http.body]}`" in words


def test_an_error_from_inside_the_sdk_keeps_the_users_frames(app):
    main = f"""{HEAD}kernel = build()
async def tag():
    await kernel.invoke(kernel.plugins["Text"]["tag"], **given)
given = dict(input="a", prefix="b")  # becomes: given = dict(input="a")
asyncio.run(tag())
"""
    app.commit({"main.py": main}, ONE_RUN)
    modern = app.run().report["runs"][0]["modern"]
    for error in (modern["error"], modern["steps"][0]["error"]):
        frames = [line for line in error["traceback"].splitlines() if line.startswith("  File")]
        assert [frame.partition("main.py")[2] for frame in frames] == [
            '", line 7, in <module>',
            '", line 5, in tag',
        ]


def test_after_a_port_a_failed_import_is_not_told_to_port(app):
    broken = "import os  # becomes: from semantic_kernel.planners import Plan"
    app.commit({"main.py": f"{HEAD}{broken}\nasyncio.run(explicit('a'))"}, ONE_RUN)
    words = app.run().words
    assert "raised at main.py:3" in words and "the port is not finished" in words
    assert "plandiff port" not in words and "not ported yet" not in words


@pytest.mark.parametrize("write", ["print(text)", "open('out.txt', 'w').write(text)"])
def test_a_very_long_text_is_shown_around_its_change(app, write):
    main = f"""{HEAD}asyncio.run(explicit("a"))
last = 7  # becomes: last = 80
text = "".join(f"row {{n}} of {{last if n == 30_000 else 0}}\\n" for n in range(40_000))
{write}
"""
    app.commit({"main.py": main}, ONE_RUN)
    words = app.run().words
    assert "around line 30,001" in words and "sha256" not in words
    assert r"row 29999 of 0\nrow 30000 of 7" in words and "row 30000 of 8" in words


def test_a_notebooks_output_names_its_cell_and_line(app):
    def cells(word):
        return notebook(f"{HEAD}await explicit('a');", f"print('one')\nprint('{word}')")

    app.commit({"main.ipynb": cells("two")}, "program: ../main.ipynb\nruns: [{}]")
    app.folder.write("main.ipynb", cells("three"))
    assert "printed at main.ipynb:cell 2:2 change main.ipynb:cell 2:2 ran" in app.run().words
