"""Say what to write in place of each public name that the modern SDK no longer has."""

import re

_IN_ONE_CALL = (
    "make the prompt with `kernel.add_function(plugin_name=..., function_name=..., prompt=...)`"
)
_FILTER = "add a filter with `kernel.add_filter(FilterTypes.FUNCTION_INVOCATION, ...)`"
_LET_MODEL_CALL = "set `function_choice_behavior=FunctionChoiceBehavior.Auto()` in the settings"
_VECTOR_MODULE = "`semantic_kernel.data.vector`"

# The first regular expression that finds a name gives its advice.
_ADVICE = {
    "Plann(er|ing)\\w*(Error|Exception)": (
        "catch `KernelException`, or the `RuntimeError` of function calling"
    ),
    "Planner|Extension$|^Plan$|PlanParser|SystemStep|UserInteraction": (
        f"call the functions in turn with `kernel.invoke`, or {_LET_MODEL_CALL}"
    ),
    "Palm": (
        "use the `GoogleAI...` class of the same kind, from `semantic_kernel.connectors.ai.google`"
    ),
    "Bing|^ConnectorBase$|GoogleConnector": (
        "use `BraveSearch` from `semantic_kernel.connectors.brave`, or `GoogleSearch` from "
        "`semantic_kernel.connectors.google_search`, and add its `create_search_function()`"
    ),
    "FileIO": (
        "write a plugin whose `@kernel_function`s call `Path.read_text` and `Path.write_text`"
    ),
    "NullLogger|^log(ger)?$|validate_log": "use `logging.getLogger(__name__)`",
    "EventArgs|function_invok(ing|ed)": _FILTER,
    "InvokeTermination": "set `context.terminate = True` in an auto function invocation filter",
    "WithData|DataSources": (
        "put an `AzureAISearchDataSource` into `ExtraBody(data_sources=[...])`, "
        "and that into the settings' `extra_body`"
    ),
    "from_dot_env": 'read these settings with `dotenv.dotenv_values(".env")`',
    "^(FunctionCall|ToolCall)$|^(tool_calls|function_call)$": (
        "take each `FunctionCallContent` from the message's `items`; it has `id`, `name` and "
        "`arguments`"
    ),
    "Behavior|FunctionCallConfiguration|^(Kernel|Enabled)Functions$|RequiredFunction|auto_invoke"
    "|call(ing)?_object|with_(function|tool)|^execute(_function_call|_tool_call)?$|calling_behavior"
    "|call_behavior": _LET_MODEL_CALL,
    "to_openai_tool_format|^parse_param": "use `kernel_function_metadata_to_function_call_format`",
    "ChatMessage|^message_type$|message_content_(class|type)": (
        "use `ChatMessageContent(role=..., content=...)`"
    ),
    "StreamingKernelContent": "use `StreamingContentMixin`",
    "TemplateEngine|TemplatingEngine|template_engine": (
        "render it with `KernelPromptTemplate(prompt_template_config=...).render(kernel, "
        "arguments)`"
    ),
    "Template|SemanticFunction|semantic_(function|config)|from_(dict|completion|execution)"
    "|^(completion|default_services)$": _IN_ONE_CALL,
    "ContextVariables|Context$|create_new_context": "use `KernelArguments(name=value, ...)`",
    "Collection(Base)?$|^(skills|plugins)$": (
        "use `kernel.plugins`, which is a dict of `KernelPlugin`"
    ),
    "FunctionsView": "use `kernel.get_full_list_of_function_metadata()`",
    "FunctionView|^describe$": "use the function's `metadata`",
    "ParameterView": "use `KernelParameterMetadata`, or an `InputVariable` for a prompt",
    "[Dd]elegate|from_native_method|^(stream_)?function$": "use `KernelFunction.from_method`",
    "context_parameter": 'give the function a parameter such as `name: Annotated[str, "..."]`',
    "GenericModel|PydanticField": "derive from `KernelBaseModel`",
    "^validate_\\w+_name$": (
        "match the name against the patterns in `semantic_kernel.utils.validation`"
    ),
    "register_openapi|OpenAI(Auth|Function|Utils)|from_openai": (
        "use `kernel.add_plugin_from_openapi`"
    ),
    "RestApi": "use the class without `Operation` in its name, from `openapi_plugin.models`",
    "RequestSettings|request_settings|_configuration$|settings_from_service$": (
        "use `service.instantiate_prompt_execution_settings(...)`"
    ),
    "^(set_)?(ai|chat)_service$|default_\\w+_service": (
        "name the service in the prompt's `PromptExecutionSettings(service_id=...)`"
    ),
    "^(remove|clear)_\\w+": (
        "use `kernel.remove_service(service_id)` or `kernel.remove_all_services()`"
    ),
    "^add_\\w+_service$": (
        "use `kernel.add_service(service)`, and give the service its `service_id`"
    ),
    "_services$|_service_id$|get_ai_service": (
        "use `kernel.get_service(service_id)` or `kernel.services`"
    ),
    "^complete_chat_stream": "use `get_streaming_chat_message_contents(history, settings)`",
    "^complete_chat": "use `get_chat_message_contents(history, settings)`",
    "^complete_stream": "use `get_streaming_text_contents(prompt, settings)`",
    "^complete": "use `get_text_contents(prompt, settings)`",
    "^(run|invoke)_stream": "use `kernel.invoke_stream(function, input=...)`",
    "^run|^invoke_async": "use `await kernel.invoke(function, input=...)`",
    "^import_\\w+_directory$": "use `kernel.add_plugin(plugin_name=..., parent_directory=...)`",
    "^import_": "use `kernel.add_plugin(plugin, plugin_name)`",
    "^(create|register)_\\w*function": "use `kernel.add_function`",
    "^func": "use `kernel.get_function(plugin_name, function_name)`",
    "memory": "keep a `SemanticTextMemory(storage, embeddings_generator)` of your own",
    "_async$": "use the method of the same name without `_async`",
    "^(error_occurred|last_exception|last_error_description)$": (
        "catch `KernelInvokeException` around the call"
    ),
    "^(result|variables)$": "use `str(result)` for the text",
    "^is_(semantic|native)$": "use `is_prompt`",
    "^skill_name$": "use `plugin_name`",
    "^(service_id|execution_settings)$": "pass the agent `arguments=KernelArguments(settings=...)`",
    "Volatile|InMemory": "use `InMemoryStore` or `InMemoryCollection`, from `connectors.in_memory`",
    "NoSQL|CosmosClient": "use the `CosmosNoSql...` class, from `connectors.azure_cosmos_db`",
    "Cosmos|mongodb": "use the `CosmosMongo...` class, from `connectors.azure_cosmos_db`",
    "VectorStoreRecord\\w*Field": (
        f'use `VectorStoreField("key" | "data" | "vector")`, from {_VECTOR_MODULE}'
    ),
    "VectorStoreRecordDefinition": f"use `VectorStoreCollectionDefinition`, from {_VECTOR_MODULE}",
    "Filter|EqualTo": "pass `search` a function as its `filter`, such as `lambda x: x.tag == 'a'`",
    "TextSearch|text_search|[oO]ptions_?[uU]pdate": (
        "use the collection's `create_search_function()`"
    ),
    "Vector|vector|Protocol$": (
        f"use `VectorStoreCollection` and its `search`, from {_VECTOR_MODULE}"
    ),
    "WeaviateConfig": "pass `WeaviateMemoryStore` its `url` and `api_key` directly",
    "static_property": "use a `@staticmethod`",
    "AssistantBase": "use `OpenAIAssistantAgent`",
    "^experimental_": "use `experimental`, from `semantic_kernel.utils.feature_stage_decorator`",
    "Wrapper$": "use the client of the service's own package",
    "from_connection_string": (
        "use `AIProjectClient(endpoint, credential)`, with the endpoint of a Foundry project"
    ),
}


def advice_for(name: str) -> str | None:
    """Return what to write in place of a class, a function or a member that is gone, if known."""
    return next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, name)), None)
