"""Adding observations to a folder, again and again."""

import re
from dataclasses import replace

import pytest

from plandiff.authoring.capture.folder import load_project_for, save
from plandiff.authoring.capture.observations import Observations
from plandiff.cases.loading import load_case
from plandiff.cases.project import Project
from plandiff.errors import MistakesError, UsageError
from plandiff.redaction.redactor import compile_patterns
from plandiff.runtime.observing import check_command
from plandiff.worker.wire import Invocation, SeenPlan, SeenPlugin

TEXT = SeenPlugin([], module="text", name="Text")


def capture(folder, *words, plugins=None, goal="go"):
    plan = SeenPlan(None, [("T-tag", {})], goal, allow_missing_functions=False)
    invocations = [
        Invocation(
            id=word,
            plan=plan,
            arguments={"input": word},
            plugins=plugins or {"T": TEXT},
            todos=[],
            outcome={"status": "completed", "result": word},
        )
        for word in words
    ]
    return save(Observations(invocations), folder, Project(), []).lines


def test_a_case_that_was_completed_and_renamed_gains_only_new_runs(tmp_path):
    plugins = {"T": replace(TEXT, todos=["add db"])}
    capture(tmp_path, "a", plugins=plugins)
    file = (tmp_path / "go.yaml").rename(tmp_path / "mine.yaml")
    edited = re.sub("TODO.*", "# mine", file.read_text()).replace("text:Text", "text:build")
    file.write_text(edited)

    assert capture(tmp_path, "a", "007", plugins=plugins) == [f"{file}: 1 new run"]
    assert capture(tmp_path, "007", plugins=plugins) == [f"{file}: no new run"]
    assert file.read_text().startswith(edited) and list(tmp_path.iterdir()) == [file]
    runs = [(run.arguments, run.old.plugins["T"].use.name) for run in load_case(file).runs]
    assert runs == [({"input": "a"}, "build"), ({"input": "007"}, "build")]


def test_other_files_and_broken_cases_are_left_alone(tmp_path):
    (tmp_path / "go.yaml").write_text("mine")
    capture(tmp_path, "a")
    broken = (tmp_path / "go-2.yaml").read_text() + "[\n"
    (tmp_path / "go-2.yaml").write_text(broken)
    capture(tmp_path, "b")
    assert [(tmp_path / name).read_text() for name in ("go.yaml", "go-2.yaml")] == ["mine", broken]
    assert load_case(tmp_path / "go-3.yaml").runs[0].arguments == {"input": "b"}


def test_a_plugin_that_only_a_later_run_calls_is_added_to_that_run(tmp_path):
    capture(tmp_path, "a")
    capture(tmp_path, "b", plugins={"T": TEXT, "U": TEXT})
    runs = load_case(tmp_path / "go.yaml").runs
    assert [list(run.old.plugins) for run in runs] == [["T"], ["T", "U"]]
    capture(tmp_path, "c", plugins={"T": TEXT, "tag": SeenPlugin(["add its folder"])})
    with pytest.raises(MistakesError, match="add its folder"):
        load_case(tmp_path / "go.yaml")


def test_bad_input_is_refused_before_the_program_runs(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="no writable folder"):
        load_project_for(tmp_path / "file" / "cases")
    with pytest.raises(UsageError, match="no regular expression"):
        compile_patterns(["("])
    with pytest.raises(UsageError, match="without `python`"):
        check_command(["python", "app.py"])


def test_a_plan_for_another_goal_is_a_run_of_the_same_case(tmp_path):
    for goal in "go", "stop", "stop", "go":
        capture(tmp_path, "a", goal=goal)
    assert [run.goal for run in load_case(tmp_path / "go.yaml").runs] == ["go", "stop"]


def test_a_case_from_when_each_goal_had_its_own_still_gains_runs(tmp_path):
    header = (
        "# Captured plan 1490008ae3. Keep this line, and `plandiff capture` adds new runs here."
    )
    case = "goal: go\nplan: <plan><function.T-tag/></plan>\nruns:\n  - name: first\n"
    (tmp_path / "mine.yaml").write_text(f"{header}\n{case}")
    capture(tmp_path, "a")
    assert len(load_case(tmp_path / "mine.yaml").runs) == 2
