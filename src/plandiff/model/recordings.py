"""A real model's replies, kept in NAME.replies.json beside the case. Never a header or a key."""

import json
import threading
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from plandiff.cases import stored


class Exchange(BaseModel, extra="forbid"):
    kind: str
    messages: Any
    # One for each time that a run asks this: assistant messages, texts or lists of embeddings.
    replies: list[Any]


class _File(BaseModel, extra="forbid"):
    format: int = 1
    exchanges: list[Exchange] = []


class Recording:
    """Keyed on the messages alone. The SDKs send different settings, and must get one reply."""

    def __init__(self, case: Path) -> None:
        self.path = stored.beside(case, "replies")
        self.exists = self.path.exists()
        self.lock = threading.Lock()
        saved = stored.read(self.path, _File).exchanges if self.exists else []
        self._exchanges = {_key(e.kind, e.messages): e for e in saved}
        self._renewed: set[str] = set()

    def replay(self, kind: str, messages: Any, repetition: int) -> Any:
        exchange = self._exchanges.get(_key(kind, messages))
        if exchange is None or not exchange.replies:
            return None
        return exchange.replies[min(repetition, len(exchange.replies) - 1)]

    def is_renewed(self, kind: str, messages: Any, repetition: int) -> bool:
        key = _key(kind, messages)
        return key in self._renewed and repetition < len(self._exchanges[key].replies)

    def add(self, kind: str, messages: Any, reply: Any) -> None:
        key = _key(kind, messages)
        if key not in self._renewed:
            self._renewed.add(key)
            self._exchanges[key] = Exchange(kind=kind, messages=messages, replies=[])
        self._exchanges[key].replies.append(reply)

    def nearest(self, kind: str, messages: Any) -> list[Any]:
        """The recorded messages that are most like these, in a list of one or none."""
        asked = _key(kind, messages).split()
        keys = [key for key, exchange in self._exchanges.items() if exchange.kind == kind]
        keys.sort(key=lambda key: SequenceMatcher(None, asked, key.split()).quick_ratio())
        return [self._exchanges[key].messages for key in keys[-1:]]

    def save(self) -> bool:
        """Write the file if anything was recorded. What other runs recorded stays."""
        if self._renewed:
            exchanges = [exchange for _, exchange in sorted(self._exchanges.items())]
            stored.write(self.path, _File(exchanges=exchanges))
        return bool(self._renewed)


def _key(kind: str, messages: Any) -> str:
    return json.dumps([kind, messages], sort_keys=True)
