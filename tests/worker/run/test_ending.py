"""A program ends as Python ends it. Each script is held against the bare interpreter too."""

import subprocess
import textwrap

import pytest
from labels import LABELS

from plandiff.environments.interpreters import Recipe, prepare

HEAD = """
    import asyncio, atexit, os, subprocess, sys, threading, time, weakref
    from labels import explicit
    asyncio.run(explicit("a"))

    def save(wait=0.3):
        time.sleep(wait)
        with open("out.txt", "w") as file:
            file.write("saved")

    async def save_later():
        await asyncio.sleep(0.3)
        save(0)
"""
ENDINGS = {
    "a thread": ("threading.Thread(target=save).start()", True),
    "a daemon thread": ("threading.Thread(target=save, daemon=True).start()", False),
    "a task": ("loop = asyncio.new_event_loop(); task = loop.create_task(save_later())", False),
    "an exit function": ("atexit.register(save, 0)", True),
    "a weak reference's finaliser": ("weakref.finalize(explicit, save, 0)", True),
    "an open file": ('file = open("out.txt", "w"); file.write("saved")', True),
    "an open file that a plugin holds": (
        """
        from labels import build
        kernel = build()
        function = kernel.plugins["Text"]["upper"]
        function.method.__self__.file = open("out.txt", "w")
        function.method.__self__.file.write("saved")
        asyncio.run(kernel.invoke(function, input="a"))
        """,
        True,
    ),
    "a suspended generator": (
        """
        def lines(write=os.write, file=os.open("out.txt", os.O_CREAT | os.O_WRONLY)):
            try:
                yield
            finally:
                write(file, b"saved")
        next(held := lines())
        """,
        True,
    ),
    "a hook for errors": ("sys.excepthook = lambda *_: save(0); 1 / 0", True),
    "a child": ('subprocess.Popen("sleep .3; printf saved > out.txt", shell=True)', True),
    "a child in its own session": (
        'subprocess.Popen("sleep .3; printf saved > out.txt", shell=True, start_new_session=True)',
        True,
    ),
    "a daemon thread beside a child": (
        'subprocess.Popen(["sleep", "1"]); threading.Thread(target=save, daemon=True).start()',
        False,
    ),
}


@pytest.fixture
def app(folder):
    folder.write("labels.py", LABELS)
    return folder


@pytest.mark.parametrize(("ending", "is_saved"), ENDINGS.values(), ids=ENDINGS)
def test_work_at_the_end_is_done_or_lost_as_in_python(app, ending, is_saved):
    app.write("main.py", textwrap.dedent(HEAD) + textwrap.dedent(ending))
    result = app.result("program: main.py")
    files = {"out.txt": "saved"} if is_saved else {}
    assert (result.old.effects["files"], result.modern.effects["files"]) == (files, files)


@pytest.mark.long
def test_the_bare_interpreter_does_the_same(app):
    (python,) = prepare([Recipe("old")], print)
    # One import of the SDK serves them all: each fork goes on to an ordinary end.
    lines = [textwrap.dedent(HEAD)]
    for number, (ending, _) in enumerate(ENDINGS.values()):
        (app.path / str(number)).mkdir()
        body = textwrap.indent(textwrap.dedent(ending), "    ")
        lines.append(f"if not os.fork():\n    os.chdir('{number}')\n{body}\n    sys.exit()")
    app.write("bare.py", "\n".join(lines))
    # This returns when every process has closed its output.
    subprocess.run([python, "bare.py"], cwd=app.path, env={"OPENAI_API_KEY": "x"}, stdout=-1)
    saved = [(app.path / str(number) / "out.txt") for number in range(len(ENDINGS))]
    assert [file.exists() and file.read_text() == "saved" for file in saved] == [
        is_saved for _, is_saved in ENDINGS.values()
    ]


def test_the_main_thread_gets_a_loop_only_until_one_has_been_run(app):
    app.write("main.py", "import asyncio\nprint(type(asyncio.get_event_loop()).__name__)\n")
    assert "EventLoop" in app.result("program: main.py").modern.result
    app.write("main.py", textwrap.dedent(HEAD) + "asyncio.get_event_loop()")
    assert app.result().modern.error.type == "RuntimeError"
