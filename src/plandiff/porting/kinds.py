"""These tables say what kind of object the SDK's classes and methods give, in any release.

A kind is a word such as "kernel", "plugin" or "plan". The kind "variables" covers a context as
well as its variables, "plugins" is a kernel's collection of plugins, "options" is a planner's
config, and "config" is a prompt's.
"""

PLANNERS = (
    *("SequentialPlanner", "ActionPlanner", "BasicPlanner"),
    *("StepwisePlanner", "FunctionCallingStepwisePlanner"),
)
SERVICES = tuple(
    vendor + kind
    for vendor in ("OpenAI", "Azure")
    for kind in ("ChatCompletion", "TextCompletion", "TextEmbedding")
)
SETTINGS = tuple(
    vendor + kind + ending
    for vendor in ("", "OpenAI", "Azure", "AI")
    for kind in ("", "Chat", "Text", "Complete")
    for ending in ("PromptExecutionSettings", "RequestSettings")
)
# This maps each old error that carried a code to the modern error that is raised in its place.
ERRORS = {"KernelException": "KernelException", "AIException": "ServiceException"}
CHAT_TEMPLATES = ("ChatPromptTemplate", "OpenAIChatPromptTemplate")
CONTEXTS = ("SKContext", "KernelContext")


def _members(kind: str, names: str, owner: str) -> dict[tuple[str, str], str]:
    """Return table entries which say that these members of an `owner` give a `kind`.

    `names` is separated by spaces. Each is also entered with "skill", the old word for "plugin".
    """
    spellings = {
        name.replace("plugin", word) for name in names.split() for word in ("plugin", "skill")
    }
    return {(owner, name): kind for name in spellings}


# This maps a class's name to the kind of its instances.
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
    **dict.fromkeys(("KernelFunction", "KernelFunctionFromPrompt"), "function"),
    **dict.fromkeys(("ChatCompletionClientBase", "TextCompletionClientBase"), "service"),
    **dict.fromkeys(SETTINGS, "settings"),
    **dict.fromkeys((*CHAT_TEMPLATES, "PromptTemplate"), "template"),
    "SemanticFunctionConfig": "function_config",
    "PromptTemplateConfig": "config",
    "KernelArguments": "arguments",
    "ChatHistory": "history",
    "ChatMessageContent": "message",
    "StreamingChatMessageContent": "piece",
    "ChatCompletionAgent": "agent",
    "ChatHistoryAgentThread": "thread",
}
# This maps a function's name to the kind that it returns.
FUNCTIONS = {
    "register_openapi_skill": "plugin",
    "register_openapi_plugin": "plugin",
    "to_plan_from_xml": "plan",
    "from_goal": "plan",
    "from_function": "plan",
    "from_prompt": "function",
    "from_yaml": "function",
    "from_completion_parameters": "config",
    "from_execution_settings": "config",
    "restore_chat_history": "history",
}
# This maps an object's kind and a method's name, without any `_async`, to the kind returned.
METHODS = {
    **_members("plugin", "import_plugin add_plugin get_plugin add_functions", "kernel"),
    **_members("plugin", "import_plugin_from_object import_plugin_from_prompt_directory", "kernel"),
    **_members("plugin", "import_plugin_from_openapi add_plugin_from_openapi", "kernel"),
    **_members("plugin", "import_semantic_plugin_from_directory", "kernel"),
    **_members("plugin", "import_native_plugin_from_directory", "kernel"),
    **_members("function", "create_semantic_function create_function_from_prompt", "kernel"),
    **_members("function", "register_semantic_function register_native_function", "kernel"),
    **_members("function", "func add_function get_function create_function_from_yaml", "kernel"),
    **_members("service", "get_service", "kernel"),
    **_members("settings", "get_prompt_execution_settings_from_service_id", "kernel"),
    **_members("settings", "instantiate_prompt_execution_settings", "service"),
    **_members("settings", "instantiate_request_settings", "service"),
    **_members("settings_class", "get_prompt_execution_settings_class", "service"),
    **_members("settings_class", "get_request_settings_class", "service"),
    **_members("function", "get_function get_native_function get_semantic_function", "plugins"),
    **_members("function", "get", "plugin"),
    **_members("result", "run invoke invoke_prompt", "kernel"),
    **_members("result", "invoke", "function"),
    **_members("result", "invoke", "plan"),
    **_members("result", "invoke", "planner"),
    **_members("plan", "create_plan", "planner"),
    **_members("variables", "create_new_context", "kernel"),
    **_members("variables", "clone", "variables"),
}
# This maps an object's kind and an attribute's name to the attribute's kind.
ATTRIBUTES = {
    **_members("plugins", "plugins", "kernel"),
    ("kernel", "memory"): "memory",
    ("variables", "variables"): "variables",
    ("result", "variables"): "result",
    **_members("steps", "steps _steps", "plan"),
    ("step", "_function"): "step",
    ("step", "function"): "step",
}
# This maps a collection's kind to the kind of `collection[name]`.
ITEMS = {"plugins": "plugin", "plugin": "function", "steps": "step"}
