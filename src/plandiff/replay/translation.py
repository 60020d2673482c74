"""Let a conversation have the same replies on either API, and on the SDK or a successor.

A recording, a script and a derived reply all go by a request's exact messages. So a modern request
is answered as the old side's request for the same conversation, and the reply is converted.
"""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any

from plandiff import chats
from plandiff.chats import CHAT, RESPONSES, Json
from plandiff.replay import protocol, rendering, verbatim
from plandiff.trace import Request, canonical

_POLL_SECONDS = 0.005
# Each pair holds the name of a token count in the chat API, and in the Responses API.
_USAGE_NAMES = (
    ("prompt_tokens", "input_tokens"),
    ("completion_tokens", "output_tokens"),
    ("total_tokens", "total_tokens"),
)


class StoredConversations:
    """This class keeps a side's conversations by the id of their last response, as OpenAI does."""

    def __init__(self) -> None:
        self._messages: dict[str, list[Json]] = {}

    def whole_chat(self, request: Request) -> list[Json]:
        """Return all that the model reads for a request to the Responses API, as chat messages."""
        instructions = request.settings.get("instructions")
        opening = [{"role": "system", "content": instructions}] if instructions else []
        return [*opening, *self._without_instructions(request)]

    def store(self, request: Request, reply: Any) -> None:
        """Keep the conversation that a reply has continued."""
        response = rendering.render_response(request, reply)
        answer = chats.messages_of_items(response["output"])
        self._messages[response["id"]] = [*self._without_instructions(request), *answer]

    def _without_instructions(self, request: Request) -> list[Json]:
        """Return a request's messages, after those of any response that it continues."""
        earlier: list[Json] = []
        if previous := request.settings.get("previous_response_id"):
            # A conversation from before the run is known only by its id.
            earlier = self._messages.get(previous, [{"role": "user", "content": previous}])
        return [*earlier, *chats.messages_of_items(request.messages)]


class Translator:
    """A Translator turns the modern side's requests into the old side's, and the replies back."""

    def __init__(self, old_requests: Callable[[], Sequence[Request]], old_end: Future[Any]) -> None:
        """`old_requests` gives what the old side has asked so far, until `old_end` is done."""
        self._old_requests = old_requests
        self._old_end = old_end
        self._old_names: dict[str, str] = {}
        # This holds the key of each old request's conversation, by the request's identity.
        self._old_keys: dict[int, str] = {}

    def applies_to(self, request: Request) -> bool:
        """Check whether a request comes from another framework or API than the old side's.

        This may wait for the old side to end.
        """
        if not chats.is_a_chat(request):
            return False
        if request.is_in_turn or request.kind != RESPONSES:
            return request.is_in_turn
        return not self._wait_for(lambda old: next((r for r in old if r.kind == RESPONSES), None))

    def as_old_request(self, request: Request) -> Request:
        """Return a request with the messages that the old side sent for the same conversation.

        This waits until the old side has sent them. If it never does, the messages are in the
        common form.
        """

        def find_twin(old_requests: Sequence[Request]) -> Request | None:
            self._old_names |= chats.old_names_of(
                chats.tool_names([request]), chats.tool_names(old_requests)
            )
            key = canonical(chats.in_common_form(request, self._old_names).messages)
            return next((old for old in old_requests if self._key_of(old) == key), None)

        twin = self._wait_for(find_twin)
        common = chats.in_common_form(request, self._old_names)
        common.settings.pop(chats.STORED, None)
        if twin:
            common.kind, common.messages = twin.kind, twin.messages
        return common

    def as_modern_reply(self, reply: Any, old_request: Request, request: Request) -> Any:
        """Return the reply to `old_request` in the form for `request`. An error stays as it is."""
        content = verbatim.content_of(old_request.kind, reply)
        is_unchanged = old_request.kind == request.kind and not self._old_names
        if not isinstance(content, dict) or (is_unchanged and request.kind == CHAT):
            return reply
        if is_unchanged and protocol.is_full_response(content):
            return reply
        if "output" in content:
            message = (chats.messages_of_items(content["output"]) or [{"content": ""}])[-1]
        else:
            message = protocol.choices_of(content)[0]["message"]
        message = chats.with_tools_renamed(message, {v: k for k, v in self._old_names.items()})
        counts = content.get("usage", {})
        usage = {pair: counts.get(pair[0], counts.get(pair[1], 1)) for pair in _USAGE_NAMES}
        if request.kind == CHAT:
            return {
                "choices": protocol.choices_of(message),
                "usage": {name: count for (name, _), count in usage.items()},
            }
        # Each response needs an id of its own, by which a later request can continue it.
        digest = hashlib.sha256(canonical([request.chat, message]).encode()).hexdigest()[:12]
        return {
            "id": f"resp_{digest}",
            "output": rendering.output_items(message),
            "usage": rendering.RESPONSES_API_USAGE | {n: count for (_, n), count in usage.items()},
        }

    def _key_of(self, old: Request) -> str:
        if id(old) not in self._old_keys:
            is_chat = chats.is_a_chat(old)
            self._old_keys[id(old)] = (
                canonical(chats.in_common_form(old).messages) if is_chat else ""
            )
        return self._old_keys[id(old)]

    def _wait_for(self, find: Callable[[Sequence[Request]], Request | None]) -> Request | None:
        """Return what `find` picks from the old side's requests, or None once that side ends."""
        while True:
            has_ended = self._old_end.done()
            found = find(self._old_requests())
            if found or has_ended:
                return found
            wait([self._old_end], _POLL_SECONDS)
