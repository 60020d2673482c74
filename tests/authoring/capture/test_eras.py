"""An app of each era, with each planner, from `capture` through the other commands."""

import json

from eras import app, is_before, pool, release  # noqa: F401

from plandiff.cases.loading import load_case

EARLY = """
    import asyncio
    import semantic_kernel as sk
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
    from semantic_kernel.planning import ActionPlanner, BasicPlanner, SequentialPlanner
    from old import Shop

    def either(owner, *names):
        return next(getattr(owner, name) for name in names if hasattr(owner, name))

    async def main():
        kernel = sk.Kernel()
        kernel.add_chat_service("chat", OpenAIChatCompletion("their-model", "made-up-key"))
        either(kernel, "import_skill", "import_plugin")(Shop("!"), "Shop")
        ways = [f"import_semantic_{word}_from_directory" for word in ("skill", "plugin")]
        either(kernel, *ways)(".", "Writer")
        for planner, goal in (SequentialPlanner, "in turn"), (ActionPlanner, "at once"):
            plan = await either(planner(kernel), "create_plan_async", "create_plan")(goal)
            print((await either(plan, "invoke_async", "invoke")("tea")).result)
        planner = BasicPlanner()
        plan = await either(planner, "create_plan_async", "create_plan")("simply", kernel)
        print(await either(planner, "execute_plan_async", "execute_plan")(plan, kernel))

    asyncio.run(main())
"""
TYPED = """
    import asyncio
    import semantic_kernel as sk
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
    from semantic_kernel.functions import KernelArguments
    from semantic_kernel.planners import ActionPlanner, BasicPlanner, SequentialPlanner
    from old import Shop

    async def main():
        kernel = sk.Kernel()
        kernel.add_service(OpenAIChatCompletion("their-model", "made-up-key", service_id="default"))
        is_early = hasattr(kernel, "import_plugin_from_object")
        (kernel.import_plugin_from_object if is_early else kernel.add_plugin)(Shop("!"), "Shop")
        planner = BasicPlanner("default")
        # In some releases this fails on the planner's own prompt, which has no description.
        planner._create_available_functions_string = lambda kernel: ""
        simple = await planner.create_plan("simply", kernel)
        if is_early:
            kernel.import_plugin_from_prompt_directory(".", "Writer")
        else:
            kernel.add_plugin(plugin_name="Writer", parent_directory=".")
        plan = await SequentialPlanner(kernel, "default").create_plan("in turn")
        print(await plan.invoke(kernel, KernelArguments(input="tea")))
        print(await (await ActionPlanner(kernel, "default").create_plan("at once")).invoke(kernel))
        print(await planner.execute_plan(simple, kernel))

    asyncio.run(main())
"""
REPLIES = {
    "in turn": "<plan><function.Shop::upper/><function.Writer::sum/></plan>",
    "at once": json.dumps(
        {"plan": {"function": "Shop.price", "parameters": {"input": "tea", "unitCount": 2}}}
    ),
    "simply": json.dumps({"input": "tea", "subtasks": [{"function": "Shop.upper"}]}),
    "Sum up": "short",
}


def test_each_planner_is_captured_checked_probed_and_migrated(app, release, model):
    app.write("main.py", EARLY if is_before(release, "0.9") else TYPED)
    config = {"schema": 1, "type": "completion", "description": "d", "completion": {}}
    config["execution_settings"] = {"default": {"max_tokens": 9}}
    app.write("Writer/sum/config.json", json.dumps(config))
    app.write("Writer/sum/skprompt.txt", "Sum up {{$input}}")
    app.write("plandiff.toml", f'[old]\nsdk = "{release}"')
    model.answer = lambda asked: app.spelt(next(v for k, v in REPLIES.items() if k in asked))
    env = model.env | {"OPENAI_API_BASE": model.env["OPENAI_BASE_URL"]}
    done = app.plandiff("capture", "--output", ".", "--", "main.py", env=env)
    assert done.stdout.split("\n")[:3] == ["short", "tea costs 6", "TEA!"], done.stderr
    assert "TODO" not in done.stderr
    assert "warning" not in done.stderr

    files = sorted(app.path.glob("*.yaml"))
    for file in files:
        entry = 'use: old.py:Shop\n    with:\n      mark: "!"'
        old, modern = (f"{{use: {name}.py:Shop, with: {{mark: '!'}}}}" for name in ("old", "typed"))
        text = file.read_text()
        assert entry in text, text
        file.write_text(text.replace(entry, f"{{old: {old}, modern: {modern}}}"))
    planners = {load_case(file).runs[0].planner: file.name for file in files}
    assert planners.keys() == {"sequential", "action", "basic"}
    app.plandiff("run", ".", "--json", "report.json")
    runs = json.loads((app.path / "report.json").read_text())["runs"]
    assert [run["problems"] for run in runs] == [[]] * 3
    causes = {difference["cause"] for run in runs for difference in run["differences"]}
    # Some releases send a prompt as a system message, for which nothing was recorded.
    assert causes <= {"model-settings", "prompt-changed", "knock-on"}

    assert app.plandiff("check", ".").returncode == 0
    assert "tea costs 6" in app.plandiff("explain", planners["action"]).stdout
    assert "swallowed-error" in app.plandiff("probe", planners["basic"]).stdout
    migrated = app.plandiff("migrate", planners["basic"], "--preserve", "--output", "flow.py")
    assert migrated.returncode == 0, migrated.stdout + migrated.stderr


def test_a_work_for_another_release_is_told_so(app, release):
    app.write("main.py", "import semantic_kernel as sk\nsk.Kernel().add_filter")
    done = app.plandiff("capture", "--old-sdk", release, "--output", ".", "--", "main.py")
    assert "Kernel.add_filter" in done.stderr.splitlines()[-1]
    assert "--old-sdk" in done.stderr.splitlines()[-1]
