"""Decide how the loopback model answers the requests of one side of one run.

A reply comes from the case's plans, its scripted replies, the real endpoint or the recording. If
there is none of those, a reply is derived from the request's messages.
"""

import hashlib
import json
import math
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from plandiff.cases.model_settings import AZURE_VERSION_WITH_TOOLS, tools_of, unknown_to_azure
from plandiff.cases.tables import Model, Reply
from plandiff.chats import RESPONSES
from plandiff.errors import PlandiffError
from plandiff.replay import protocol, recordings, verbatim
from plandiff.replay.goals import GoalPlans
from plandiff.replay.recordings import Exchange, Recording, RunIdentity
from plandiff.replay.stepwise import StepwiseScript
from plandiff.replay.tool_loop import ToolLoop
from plandiff.replay.translation import StoredConversations, Translator
from plandiff.trace import Request
from plandiff.worker import wire

if TYPE_CHECKING:
    from plandiff.replay.upstream import Upstream

_DEFAULT_EMBEDDING_SIZE = 256


@dataclass(frozen=True)
class Refusal:
    """A Refusal is an HTTP error that the loopback model gives in place of a reply."""

    status: int
    message: str


class Conversation:
    """A Conversation answers the model requests of one side of one run, and logs them."""

    def __init__(
        self,
        model: Model,
        recording: Recording,
        identity: RunIdentity,
        upstream: "Upstream | None",
        goals: GoalPlans,
        tool_loop: ToolLoop | None = None,
        aliases: dict[str, str] | None = None,
        *,
        checks_azure_version: bool = False,
        translator: Translator | None = None,
    ) -> None:
        self.model = model
        self.goals = goals
        self.tool_loop = tool_loop
        # Aliases for the scratch path and run key, which must affect neither request nor reply.
        self.aliases = aliases or {}
        # The requests for the trace, each with the number of the call that made it, if any.
        self.requests: list[tuple[int | None, Request]] = []
        # The reason why the run cannot be compared, if the model or the endpoint has failed.
        self.breakdown = ""
        self._checks_azure_version = checks_azure_version
        self._translator = translator
        # Each request that was translated, with the old side's request that was answered for it.
        self._translated: list[tuple[Request, Request]] = []
        self._stored = StoredConversations()
        self._recording = recording
        self._identity = identity
        # Requests that were answered on the guess that each redaction mark in the recorded
        # exchange stands where the request has a secret.
        self._guesses: list[tuple[Request, Exchange]] = []
        self._upstream = upstream
        self._scripted_uses: Counter[int] = Counter()
        self._stepwise = StepwiseScript()
        self._times_asked: Counter[str] = Counter()
        # The start and end of each wait for the real model. The end is 0 while the wait lasts.
        self._endpoint_waits: list[list[float]] = []
        self._lock = threading.Lock()

    def answer(self, request: Request, caller: str) -> Any:
        """Return the reply to a request, in a form that a recording keeps, or a Refusal.

        `caller` is the request's `wire.CALL_HEADER`: a call's number, a planner's tag or the setup
        tag. The request is logged in `requests`, unless it belongs to the setup or to `tool_loop`.
        """
        if request.kind == RESPONSES:
            request.chat = self._stored.whole_chat(request)
        if self.model.trim:
            protocol.trim(request)
        if caller == wire.SETUP_CALL:
            return self._ordinary_reply(request)
        if self._checks_azure_version and (unknown := unknown_to_azure(request)):
            self.requests.append((int(caller) if caller.isdigit() else None, request))
            return Refusal(
                400,
                f"Azure's API version {request.settings['api-version']} has no `{unknown[0]}`; "
                f"give the service api_version={AZURE_VERSION_WITH_TOOLS!r}",
            )
        if self.tool_loop and self.tool_loop.claims(request, caller):
            return self._tool_loop_reply(self.tool_loop, request)
        # The request is logged first, since the run may end before its reply is ready.
        self.requests.append((int(caller) if caller.isdigit() else None, request))
        if self._translator and self._translator.applies_to(request):
            old_request = self._translator.as_old_request(request)
            reply = self._logged_reply(old_request, caller)
            for outcome in "status", "missed", "called_a_tool", "is_planned", "reply":
                setattr(request, outcome, getattr(old_request, outcome))
            self._translated.append((request, old_request))
            reply = self._translator.as_modern_reply(reply, old_request, request)
        else:
            reply = self._logged_reply(request, caller)
        if request.kind == RESPONSES and request.reply is not None:
            self._stored.store(request, verbatim.content_of(request.kind, reply))
        return reply

    def _logged_reply(self, request: Request, caller: str) -> Any:
        """Return the reply to a request that is part of the trace, and note it on the request."""
        request.is_a_planners = caller.startswith(wire.PLANNER_CALL)
        if caller.startswith(wire.PLAN_CALL) and request.kind != "embeddings":
            reply = self._plan_reply(request, caller)
        elif not request.is_a_planners and (loop := self._tool_loop_for(request)):
            reply, request.is_planned = self._tool_loop_reply(loop, request), True
        else:
            is_stepwise = request.is_a_planners and not caller.startswith(wire.PLAN_CALL)
            style = caller.removeprefix(wire.PLANNER_CALL)
            reply = self._ordinary_reply(
                request, style if is_stepwise and self.model.replies else ""
            )
        content = verbatim.content_of(request.kind, reply)
        request.called_a_tool = protocol.calls_a_tool(content)
        if request.kind != "embeddings" and not isinstance(content, Refusal):
            request.reply = content
        return reply

    def _plan_reply(self, request: Request, caller: str) -> Any:
        """Return the case's plan as the reply to a planner, or a Refusal if there is no plan."""
        request.is_planned = True
        if (text := self.goals.plan_text_for(caller)) is None:
            return Refusal(400, "the case has no plan for this goal")
        return protocol.reply_of_text(request.kind, text)

    def _tool_loop_for(self, request: Request) -> ToolLoop | None:
        """Return the tool loop that plays one of the case's plans for a request, or None.

        This continues a loop that is under way, or begins a new one. None is begun for a request
        with scripted or recorded tool calls, which belong to a loop that the app had before.
        """
        if loop := self.goals.loop_under_way(request):
            return loop
        if not tools_of(request.settings):
            return None
        text = "\n".join(protocol.texts_of(request))
        if any(reply.calls and re.search(reply.match, text) for reply in self.model.replies):
            return None
        recorded = self._recording.replies_to(request.kind, request.messages, self._identity.run)
        # The first recorded reply may be an error, after which the client asked again.
        contents = (verbatim.content_of(request.kind, reply) for reply in recorded)
        first_content = next((content for content in contents if content), None)
        if protocol.calls_a_tool(first_content):
            return None
        return self.goals.begin_loop(request)

    def _tool_loop_reply(self, loop: ToolLoop, request: Request) -> Any:
        """Return a tool loop's next reply, or break down if the real endpoint fails."""
        try:
            with self._timing_endpoint() if loop.upstream else nullcontext():
                return loop.answer(request, self.aliases)
        except PlandiffError as error:
            return self._break_down(error)

    def endpoint_seconds(self) -> float:
        """Return how long the run has waited for a real model so far."""
        return sum((end or time.monotonic()) - start for start, end in self._endpoint_waits)

    @contextmanager
    def _timing_endpoint(self) -> Iterator[None]:
        """Count the time spent inside the block as waiting for a real model."""
        self._endpoint_waits.append(wait := [time.monotonic(), 0.0])
        try:
            yield
        finally:
            wait[1] = time.monotonic()

    def check_guesses(self) -> None:
        """Mark each request whose guessed exchange was wrong as missing from the recording.

        Call this once the run is over, when its secrets are known.
        """
        for request, exchange in self._guesses:
            if not recordings.is_redaction_of(exchange, request.messages, self._identity.redactor):
                request.missed = [exchange.messages]
        for request, old_request in self._translated:
            request.missed = old_request.missed

    def _break_down(self, error: PlandiffError) -> Refusal:
        """Record an error as the reason why the run cannot be compared, and return a Refusal."""
        self.breakdown = str(error)
        return Refusal(400, self.breakdown)

    def _ordinary_reply(self, request: Request, stepwise_style: str = "") -> Any:
        """Return a reply, or a Refusal, to a request that none of the case's plans answers.

        The first source that applies is used: the script, the real endpoint, the recording, or else
        a reply derived from the messages. `stepwise_style` is set if a stepwise planner is asking;
        see `StepwiseScript`.
        """
        if stepwise_style and (reply := self._stepwise.reply_without_turn(request, stepwise_style)):
            return reply
        if request.kind not in protocol.PROMPT_KEYS:
            return Refusal(404, f"plandiff's model does not serve {request.kind}")
        with self._lock:
            scripted = self._take_scripted_reply(request, can_call=bool(stepwise_style))
            key = json.dumps([request.kind, request.messages], sort_keys=True)
            repetition = self._times_asked[key]
            if scripted is None:
                self._times_asked[key] += 1
        if scripted and scripted.status:
            request.status = scripted.status
            return Refusal(scripted.status, "scripted by the case")
        if scripted and stepwise_style:
            return self._stepwise.reply_for_turn(request, stepwise_style, scripted)
        if scripted and scripted.calls:
            return protocol.reply_of_calls(request, scripted.reply, scripted.named_calls)
        if scripted:
            return protocol.reply_of_text(request.kind, scripted.reply or "")
        if self._upstream:
            return self._record(self._upstream, request, repetition)
        if self._recording.replays_model:
            return self._replay(request, repetition)
        if request.kind == "embeddings":
            size = request.settings.get("dimensions") or _DEFAULT_EMBEDDING_SIZE
            return [_embed(text, size) for text in protocol.texts_of(request)]
        digest = hashlib.sha256(key.encode()).hexdigest()[:12]
        return protocol.reply_of_text(request.kind, f"reply-{digest}")

    def _take_scripted_reply(self, request: Request, *, can_call: bool) -> Reply | None:
        """Return the first scripted reply that matches and has uses left, and count one use.

        Return None if there is none. A reply with tool calls matches only if the request offers
        tools, or `can_call` is set.
        """
        if request.kind == "embeddings":
            return None
        text = "\n".join(protocol.texts_of(request))
        for index, reply in enumerate(self.model.replies):
            used_up = reply.times is not None and self._scripted_uses[index] >= reply.times
            fits = not reply.calls or can_call or tools_of(request.settings)
            if fits and not used_up and re.search(reply.match, text):
                self._scripted_uses[index] += 1
                return reply
        return None

    def _record(self, upstream: "Upstream", request: Request, repetition: int) -> Any:
        """Return the real model's reply, and add it to the recording.

        The endpoint is asked only if this command has not yet recorded this repetition of the
        request, so both sides get the same reply. If the endpoint fails, break down.
        """
        kind, messages = request.kind, request.messages
        if not self._recording.is_renewed(kind, messages, repetition):
            try:
                with self._timing_endpoint():
                    self._recording.add(kind, messages, upstream.ask_verbatim(request))
            except PlandiffError as error:
                return self._break_down(error)
        self._recording.note_requester(kind, messages, self._identity)
        return self._recording.replay(kind, messages, repetition)

    def _replay(self, request: Request, repetition: int) -> Any:
        """Return the recorded reply, or else mark the request as missed and return a Refusal.

        If the recording has no reply to this very request, first try an exchange that may be the
        request with its secrets redacted. Its reply is returned with the marks filled in from the
        request, and the guess is kept for `check_guesses`.
        """
        reply = self._recording.replay(
            request.kind, request.messages, repetition, self._identity.run
        )
        if reply is None and (exchange := self._guess_redacted_exchange(request)):
            reply = recordings.restored_reply(exchange, request.messages, repetition)
        if reply is not None:
            return reply
        request.missed = self._recording.nearest_messages(request.kind, request.messages)
        return Refusal(400, "this request is not in the recording")

    def _guess_redacted_exchange(self, request: Request) -> Exchange | None:
        """Return a recorded exchange that may be this request with its secrets redacted, or None.

        Requests that differ only in secrets that the run made get the candidates in turn. Each
        guess is kept for `check_guesses`.
        """
        with self._lock:
            taken = [
                exchange
                for earlier, exchange in self._guesses
                if earlier.messages != request.messages
            ]
            candidates = self._recording.redacted_candidates(
                request.kind, request.messages, self._identity
            )
            if not candidates:
                return None
            unused = [exchange for exchange in candidates if exchange not in taken]
            guess = unused[0] if unused else candidates[0]
            self._guesses.append((request, guess))
            return guess


def _embed(text: str, size: int) -> list[float]:
    """Embed a text as a hashed bag of words, so that texts which share words are close."""
    vector = [0.0] * size
    for word in re.findall(r"\w+", text.lower()) or [""]:
        digest = hashlib.sha256(word.encode(errors="surrogatepass")).digest()
        vector[int.from_bytes(digest[:4], "little") % size] += 1
    length = math.hypot(*vector)
    return [component / length for component in vector]
