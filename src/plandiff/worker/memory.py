"""The SDK's own semantic memory, seeded from the case."""

import asyncio
from dataclasses import dataclass
from typing import Any

from . import model


@dataclass
class Store:
    plugin_name: str
    memory: Any
    storage: Any

    def plugin(self) -> Any:
        from semantic_kernel.core_plugins import TextMemoryPlugin

        return TextMemoryPlugin(self.memory)

    def contents(self) -> dict[str, Any]:
        # The store has no public way to list its records.
        return {
            collection: {
                key: {
                    "text": record.text,
                    "description": record.description,
                    "metadata": record.additional_metadata,
                }
                for key, record in records.items()
            }
            for collection, records in self.storage._store.items()
            if records
        }


def seed(wanted: dict[str, Any], loop: asyncio.AbstractEventLoop) -> Store:
    from semantic_kernel.connectors.ai.open_ai import OpenAITextEmbedding
    from semantic_kernel.memory.semantic_text_memory import SemanticTextMemory
    from semantic_kernel.memory.volatile_memory_store import VolatileMemoryStore

    storage = VolatileMemoryStore()
    embedder = OpenAITextEmbedding(
        ai_model_id="text-embedding-3-small", async_client=model.client()
    )
    memory = SemanticTextMemory(storage, embedder)
    for record in wanted["records"]:
        saving = memory.save_information(
            record["collection"],
            text=record["text"],
            id=record["id"],
            description=record["description"],
            additional_metadata=record["metadata"],
        )
        loop.run_until_complete(saving)
    return Store(wanted["plugin"], memory, storage)
