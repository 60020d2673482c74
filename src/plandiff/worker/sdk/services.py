"""Giving a kernel a model, and the SDK's own semantic memory."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from .. import wire
from ..placeholders import PLACEHOLDER
from ..tracing.patching import Function, around
from .kernels import Kernels, folder_loader

CONNECTOR = "semantic_kernel.connectors.ai.open_ai"
_VERSION = "AZURE_OPENAI_API_VERSION"


class Services(Kernels):
    def disarm_connectors(self, is_made_up: Callable[[str], bool]) -> None:
        def variables(load: Function, source: Any) -> Any:
            found = dict(load(source))
            # The SDK's own default is to be seen, which a placeholder would hide.
            if source.settings_cls.__module__.startswith("semantic_kernel.") and is_made_up(
                _VERSION
            ):
                found.pop(_VERSION.lower(), None)
            return found

        around("pydantic_settings:EnvSettingsSource._load_env_vars", variables)

    def has_model(self, kernel: Any) -> bool:
        return bool(kernel.services)

    def connect(self, kind: str, model: str, **options: Any) -> Any:
        connector = getattr(import_module(CONNECTOR), kind)
        return connector(ai_model_id=model, async_client=_client(), **options)

    def add_service(self, kernel: Any, model: str, service_id: str = "default") -> None:
        kernel.add_service(self.connect("OpenAIChatCompletion", model, service_id=service_id))

    def add_missing_services(self, kernel: Any, model: str) -> None:
        """Give the kernel a model under each service id that its functions may ask for."""
        wanted: dict[str, None] = {}
        for function in self.functions(kernel):
            takes = {parameter.name for parameter in function.parameters}
            if function.is_prompt or takes & {"kernel", "service", "execution_settings"}:
                settings = getattr(function, "prompt_execution_settings", None) or ()
                wanted |= dict.fromkeys(["default", *settings])
        for service_id in wanted:
            if service_id not in kernel.services:
                self.add_service(kernel, model, service_id)

    def add_prompt(self, kernel: Any, prompt: str) -> Any:
        folder_loader()
        return kernel.add_function(plugin_name="Rehearsal", function_name="ask", prompt=prompt)

    async def seed_memory(self, wanted: wire.Memory) -> tuple[Any, Callable[[], dict[str, Any]]]:
        """A seeded memory, and a function that lists what it holds."""
        from semantic_kernel.memory.semantic_text_memory import SemanticTextMemory
        from semantic_kernel.memory.volatile_memory_store import VolatileMemoryStore

        storage = VolatileMemoryStore()
        embedder = self.connect("OpenAITextEmbedding", "text-embedding-3-small")
        memory = SemanticTextMemory(storage, embedder)
        for record in wanted["records"]:
            await getattr(memory, f"save_information{self.suffix}")(
                record["collection"],
                text=record["text"],
                id=record["id"],
                description=record["description"],
                additional_metadata=record["metadata"],
            )
        return memory, lambda: _contents(storage)

    def add_memory(self, kernel: Any, name: str, memory: Any) -> None:
        from semantic_kernel.core_plugins import TextMemoryPlugin

        self.add_plugin(kernel, name, TextMemoryPlugin(memory))


def _contents(storage: Any) -> dict[str, Any]:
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
def _client() -> Any:
    """Made once, before the fork where possible: its TLS context is slow to build."""
    import openai

    shared = openai.AsyncOpenAI(api_key=PLACEHOLDER, base_url="http://127.0.0.1/")
    # The client imports each part of its API on first use.
    _ = shared.chat.completions, shared.embeddings
    return shared
