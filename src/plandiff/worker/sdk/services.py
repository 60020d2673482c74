"""This module has the part of the SDK adapter that gives a kernel a model and a semantic memory."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from .. import wire
from ..placeholders import PLACEHOLDER
from ..tracing.patching import Function, around
from .kernels import Kernels, folder_loader

# The module that has the SDK's OpenAI connectors.
CONNECTOR_MODULE = "semantic_kernel.connectors.ai.open_ai"
_API_VERSION_VARIABLE = "AZURE_OPENAI_API_VERSION"
# A function with one of these parameters may use a model, even if it is not a prompt.
_MODEL_PARAMETERS = {"kernel", "service", "execution_settings"}


class Services(Kernels):
    """This part of the adapter sets up model services and the SDK's own semantic memory."""

    def patch_connectors(self, is_made_up: Callable[[str], bool]) -> None:
        """Patch the SDK so that plandiff's stand-in model settings do not change its behaviour.

        Here that means hiding a placeholder Azure API version from the SDK's settings classes.
        `is_made_up` checks whether an environment variable holds plandiff's placeholder.
        """

        def load_variables(original: Function, source: Any) -> Any:
            """Return the environment variables that a settings class is to see."""
            variables = dict(original(source))
            is_for_sdk = source.settings_cls.__module__.startswith("semantic_kernel.")
            # The SDK's own default version must show in the trace, and a placeholder would hide it.
            if is_for_sdk and is_made_up(_API_VERSION_VARIABLE):
                variables.pop(_API_VERSION_VARIABLE.lower(), None)
            return variables

        around("pydantic_settings:EnvSettingsSource._load_env_vars", load_variables)

    def has_model(self, kernel: Any) -> bool:
        """Check whether a kernel has any model service."""
        return bool(kernel.services)

    def make_connector(self, class_name: str, model: str, **options: Any) -> Any:
        """Return an instance of one of the SDK's OpenAI connectors, with a placeholder key."""
        connector_class = getattr(import_module(CONNECTOR_MODULE), class_name)
        return connector_class(ai_model_id=model, async_client=_shared_client(), **options)

    def add_service(self, kernel: Any, model: str, service_id: str = "default") -> None:
        """Add an OpenAI chat service for the named model to a kernel."""
        connector = self.make_connector("OpenAIChatCompletion", model, service_id=service_id)
        kernel.add_service(connector)

    def add_missing_services(self, kernel: Any, model: str) -> None:
        """Give the kernel a model under each service id that its functions may ask for."""
        service_ids = []
        for function in self.functions(kernel):
            parameter_names = {parameter.name for parameter in function.parameters}
            if function.is_prompt or parameter_names & _MODEL_PARAMETERS:
                settings_by_id = getattr(function, "prompt_execution_settings", None) or ()
                service_ids += ["default", *settings_by_id]
        for service_id in dict.fromkeys(service_ids):
            if service_id not in kernel.services:
                self.add_service(kernel, model, service_id)

    def add_prompt(self, kernel: Any, prompt: str) -> Any:
        """Add a prompt function with which to warm up the worker, and return that function."""
        # This caches the loader's class now, so that runs with a folder of prompts need not.
        folder_loader()
        return kernel.add_function(plugin_name="Rehearsal", function_name="ask", prompt=prompt)

    async def seed_memory(self, seed: wire.Memory) -> tuple[Any, Callable[[], dict[str, Any]]]:
        """Return a semantic memory with the seed's records, and a function to list its contents."""
        from semantic_kernel.memory.semantic_text_memory import SemanticTextMemory
        from semantic_kernel.memory.volatile_memory_store import VolatileMemoryStore

        storage = VolatileMemoryStore()
        embedder = self.make_connector("OpenAITextEmbedding", "text-embedding-3-small")
        memory = SemanticTextMemory(storage, embedder)
        for record in seed["records"]:
            await getattr(memory, f"save_information{self.async_suffix}")(
                record["collection"],
                text=record["text"],
                id=record["id"],
                description=record["description"],
                additional_metadata=record["metadata"],
            )
        return memory, lambda: _stored_records(storage)

    def add_memory(self, kernel: Any, name: str, memory: Any) -> None:
        """Add the SDK's text memory plugin for `memory` to a kernel, under `name`."""
        from semantic_kernel.core_plugins import TextMemoryPlugin

        self.add_plugin(kernel, name, TextMemoryPlugin(memory))


def _stored_records(storage: Any) -> dict[str, Any]:
    """Return a memory store's records as plain data, by collection and key.

    Empty collections are left out.
    """
    # The store has no public way to list its records.
    return {
        collection: {
            key: {"text": r.text, "description": r.description, "metadata": r.additional_metadata}
            for key, r in records.items()
        }
        for collection, records in storage._store.items()
        if records
    }


@cache
def _shared_client() -> Any:
    """Return the one OpenAI client that all connectors share.

    It is made once, before the worker forks where possible, as its TLS context is slow to build.
    """
    import openai

    client = openai.AsyncOpenAI(api_key=PLACEHOLDER, base_url="http://127.0.0.1/")
    # The client imports each part of its API on first use, so the needed parts are touched now.
    _ = client.chat.completions, client.embeddings
    return client
