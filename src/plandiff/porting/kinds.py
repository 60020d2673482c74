"""What the SDK's classes and methods give, in any release. A method's `_async` is left off."""

PLANNERS = (
    *("SequentialPlanner", "ActionPlanner", "BasicPlanner"),
    *("StepwisePlanner", "FunctionCallingStepwisePlanner"),
)
SERVICES = tuple(
    vendor + kind
    for vendor in ("OpenAI", "Azure")
    for kind in ("ChatCompletion", "TextCompletion", "TextEmbedding")
)
CONTEXTS = ("SKContext", "KernelContext")


def _each(kind: str, names: str, owner: str) -> dict[tuple[str, str], str]:
    spelt = {name.replace("plugin", word) for name in names.split() for word in ("plugin", "skill")}
    return {(owner, name): kind for name in spelt}


CLASSES = {
    "Kernel": "kernel",
    "KernelPlugin": "plugin",
    "Plan": "plan",
    "SemanticTextMemory": "memory",
    "SemanticTextMemoryBase": "memory",
    "FunctionResult": "result",
    "FunctionCallingStepwisePlannerOptions": "options",
    **dict.fromkeys((f"{planner}Config" for planner in PLANNERS), "options"),
    **dict.fromkeys(PLANNERS, "planner"),
    **dict.fromkeys(SERVICES, "service"),
    **dict.fromkeys((*CONTEXTS, "ContextVariables"), "variables"),
    **dict.fromkeys(("SKFunction", "SKFunctionBase", "KernelFunctionBase"), "function"),
    "KernelFunction": "function",
}
FUNCTIONS = {
    "register_openapi_skill": "plugin",
    "register_openapi_plugin": "plugin",
    "to_plan_from_xml": "plan",
}
METHODS = {
    **_each("plugin", "import_plugin add_plugin get_plugin add_functions", "kernel"),
    **_each("plugin", "import_plugin_from_object import_plugin_from_prompt_directory", "kernel"),
    **_each("plugin", "import_plugin_from_openapi add_plugin_from_openapi", "kernel"),
    **_each("plugin", "import_semantic_plugin_from_directory", "kernel"),
    **_each("plugin", "import_native_plugin_from_directory", "kernel"),
    **_each("function", "create_semantic_function create_function_from_prompt", "kernel"),
    **_each("function", "register_semantic_function register_native_function", "kernel"),
    **_each("function", "func add_function get_function", "kernel"),
    **_each("function", "get_function get_native_function get_semantic_function", "plugins"),
    **_each("function", "get", "plugin"),
    **_each("result", "run invoke invoke_prompt", "kernel"),
    **_each("result", "invoke", "function"),
    **_each("result", "invoke", "plan"),
    **_each("result", "invoke", "planner"),
    **_each("plan", "create_plan", "planner"),
    **_each("variables", "create_new_context", "kernel"),
    **_each("variables", "clone", "variables"),
}
ATTRIBUTES = {
    **_each("plugins", "plugins", "kernel"),
    ("kernel", "memory"): "memory",
    ("variables", "variables"): "variables",
    ("result", "variables"): "result",
}
ITEMS = {"plugins": "plugin", "plugin": "function"}
