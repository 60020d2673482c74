"""Each service is ported from its own release, and nothing that is not its own is touched."""

import pytest
from labels import commit, git, notebook

from plandiff.environments.history import ReleaseBehavior
from plandiff.errors import UsageError
from plandiff.porting.discovery import find_services, prompt_files_of
from plandiff.porting.rewrites.prompt_folders import port_yaml_text

OLD = 'import semantic_kernel as sk\n\nsk.Kernel().import_skill(object(), "P")\n'


def project(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    paths = sorted(root / name for name in files)
    return find_services(paths, root, lambda path: path), paths


@pytest.mark.parametrize(
    "files",
    [
        {
            "requirements.txt": "semantic-kernel\n-c pins.txt",
            "pins.txt": "semantic-kernel==0.9.6b1",
        },
        {"requirements/base.txt": "semantic_kernel[mongo] == 0.9.6b1"},
        {"deploy/requirements.txt": "semantic-kernel==0.9.6b1"},
        {"Dockerfile": "FROM python:3.11\nRUN pip install flask \\\n  semantic-kernel==0.9.6b1"},
        {"setup.py": 'setup(install_requires=["semantic-kernel==0.9.6b1"])'},
        {"environment.yml": "dependencies:\n  - semantic-kernel=0.9.6b1"},
        {
            "pyproject.toml": '[project]\ndependencies = ["semantic-kernel>=0.4"]',
            "uv.lock": '[[package]]\nname = "semantic-kernel"\nversion = "0.9.6b1"',
        },
        {"book.ipynb": notebook("%pip install -q 'semantic-kernel==0.9.6b1'", OLD)},
    ],
    ids=lambda files: [*files][-1],
)
def test_a_pin_is_found_wherever_it_is(tmp_path, files):
    (service,), _ = project(tmp_path, {"main.py": OLD, "lib/setup.py": OLD, **files})
    assert service.pin.release == "0.9.6b1"
    assert {tmp_path / "main.py", tmp_path / "lib/setup.py"} <= service.scripts.keys()


def test_only_code_that_imports_connect_to_the_sdk_is_read(tmp_path):
    files = {
        "api/requirements.txt": "semantic-kernel==0.9.6b1",
        "api/ai.py": OLD,
        "api/main.py": "from . import (\n  ai,\n  helper,\n)\nimport common",
        "api/helper.py": "",
        "api/apart.py": "import helper",
        "common.py": "",
        "other/helper.py": "",
    }
    (service,), _ = project(tmp_path, files)
    assert {path.relative_to(tmp_path).as_posix() for path in service.scripts} == {
        *("api/ai.py", "api/main.py", "api/helper.py", "common.py")
    }


def test_the_prompts_of_another_language_or_tool_are_not_the_services(tmp_path):
    own = [
        "py/plugins/Fun/Joke/skprompt.txt",
        "py/prompts/ask.yaml",
        "samples/Fun/Pun/skprompt.txt",
    ]
    others = ["net/plugins/Fun/Joke/skprompt.txt", "py/eval/judge.yaml", "misc/A/B/skprompt.txt"]
    files = dict.fromkeys([*own, *others, "net/app/App.csproj"], "")
    files["py/main.py"] = OLD + "print('Fun', 'prompts')"
    files["py/requirements.txt"] = "semantic-kernel==0.9.6b1"
    services, paths = project(tmp_path, files)
    assert prompt_files_of(services[0], services, paths) == [tmp_path / name for name in own]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "input_variables:\n  - name: chat\n    TRUST\n"),
        ("input_variables:\n- name: chat\n", "input_variables:\n- name: chat\n  TRUST\n"),
        (
            "input_variables:\n  - name: x\n",
            "input_variables:\n  - name: x\n  - name: chat\n    TRUST\n",
        ),
    ],
)
def test_a_yaml_prompt_trusts_only_the_named_variable(old, new):
    new = new.replace("TRUST", "allow_dangerously_set_content: true")
    ported = port_yaml_text(f"name: a\n{old}template: Hi\n", ReleaseBehavior("1.20.0"), ["chat"])
    assert ported == f"name: a\n{new}template: Hi\n"


def test_a_yaml_prompt_only_gains_lines():
    def ported(text):
        return port_yaml_text(text, ReleaseBehavior("0.9.6b1"), [])

    head = "name:   ask\ninput_variables:\n    -   name: x\n"
    tail = "template: |\n      Hi"
    settings = "execution_settings:\n   chat:\n{}      max_tokens: 9 # ours\n"
    assert ported(head + settings.format("") + tail) == (
        head + settings.format("      temperature: 0.0\n") + tail
    )
    assert ported(head + tail) == (
        f"{head}execution_settings:\n  default:\n    max_tokens: 256\n    temperature: 0.0\n{tail}"
    )
    assert ported(f"_type: prompt\n{head}{tail}") == f"_type: prompt\n{head}{tail}"
    with pytest.raises(ValueError, match="max_tokens: 256"):
        ported(head + "execution_settings: {chat: {top_p: 1}}\n" + tail)


def test_each_service_has_its_release_and_a_modern_one_is_left_alone(app):
    (app.path / "requirements.txt").unlink()
    for name, release in {"early": "0.3.4.dev0", "late": "1.40.0", "oldest": "0.2.7.dev0"}.items():
        app.write(f"{name}/requirements.txt", f"semantic-kernel=={release}\n")
        app.write(f"{name}/main.py", OLD)
    commit(app.path)
    for _ in range(2):
        data = app.port()
        assert data["services"] == [{"folder": "early", "old_sdk": "0.3.15.dev0"}]
        assert [leftover["file"] for leftover in data["by_hand"]] == ["oldest/requirements.txt"]
        assert "taken as 0.3.15" in str(data["notes"]) and "late needs no port" in str(
            data["notes"]
        )
        assert (
            app.read("late/main.py")
            == app.read("oldest/main.py")
            == OLD
            != app.read("early/main.py")
        )


@pytest.mark.long
def test_with_no_exact_pin_the_code_decides_or_the_user_is_asked(app):
    app.write("requirements.txt", "semantic-kernel>=0.3.15.dev0,<0.9\n")
    app.write("main.py", OLD)
    assert "all ported alike" in str(app.port(write=False)["notes"])
    app.write(
        "main.py",
        """
        from semantic_kernel.connectors.ai.open_ai import AzureChatCompletion
        AzureChatCompletion(deployment_name="a", endpoint="b", api_key="c")
        """,
    )
    with pytest.raises(UsageError, match=r"do not behave alike.*--old-sdk"):
        app.port(write=False)


@pytest.mark.parametrize(
    "state", ["ignored", "skip-worktree", "dirty submodule", "moved submodule"]
)
def test_a_file_that_no_commit_holds_as_it_is_is_not_written(app, state):
    file = app.write("part/main.py", OLD)
    if "submodule" in state:
        commit(app.path / "part")
    if state == "ignored":
        app.write(".gitignore", "main.py")
    commit(app.path)
    if state == "skip-worktree":
        git(app.path, "update-index", "--skip-worktree", "part/main.py")
    if state != "ignored":
        file.write_text(OLD + "# mine\n")
    if state == "moved submodule":
        commit(app.path / "part")
    with pytest.raises(UsageError, match=r"uncommitted.*part/main.py"):
        app.port("part/main.py")
    assert "import_skill" in file.read_text()
