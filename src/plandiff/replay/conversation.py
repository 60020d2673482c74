"""How the model answers one side of one run: from the script, a recording, or the messages."""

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

from plandiff.cases.model_settings import tools_of
from plandiff.cases.tables import Model, Reply
from plandiff.errors import PlandiffError
from plandiff.replay import protocol, recordings, verbatim
from plandiff.replay.goals import Goals
from plandiff.replay.recordings import Asker, Exchange, Recording
from plandiff.replay.stepwise import Stepwise
from plandiff.replay.tool_loop import ToolLoop
from plandiff.trace import Request
from plandiff.worker import wire

if TYPE_CHECKING:
    from plandiff.replay.upstream import Upstream

_DIMENSIONS = 256


@dataclass(frozen=True)
class Refusal:
    status: int
    message: str


class Conversation:
    def __init__(
        self,
        model: Model,
        recording: Recording,
        asker: Asker,
        upstream: "Upstream | None",
        goals: Goals,
        tool_loop: ToolLoop | None = None,
        aliases: dict[str, str] | None = None,
    ) -> None:
        self.model = model
        self.goals = goals
        self.tool_loop = tool_loop
        # The scratch path and the run key, which must change neither a request nor its reply.
        self.aliases = aliases or {}
        self.requests: list[tuple[int | None, Request]] = []
        self.breakdown = ""
        self._recording = recording
        self.asker = asker
        # Requests that were answered on the guess that they hold secrets where marks are recorded.
        self._guessed: list[tuple[Request, Exchange]] = []
        self._upstream = upstream
        self._scripted: Counter[int] = Counter()
        self._stepwise = Stepwise()
        self._asked: Counter[str] = Counter()
        self._waits: list[list[float]] = []
        self._lock = threading.Lock()

    def answer(self, request: Request, call: str) -> Any:
        """A reply in the form that a recording keeps, or a Refusal. `call` says who is asking."""
        if self.model.trim:
            protocol.trim(request)
        if call == wire.SETUP_CALL:
            return self._reply(request)
        if self.tool_loop and self.tool_loop.claims(request, call):
            return self._round(self.tool_loop, request)
        # Ahead of its reply, which the run may not live to see.
        self.requests.append((int(call) if call.isdigit() else None, request))
        request.is_a_planners = call.startswith(wire.PLANNER_CALL)
        if call.startswith(wire.PLAN_CALL) and request.kind != "embeddings":
            reply = self._plan(request, call)
        elif not request.is_a_planners and (loop := self._loop_for(request)):
            reply, request.is_planned = self._round(loop, request), True
        else:
            is_stepwise = request.is_a_planners and not call.startswith(wire.PLAN_CALL)
            style = call.removeprefix(wire.PLANNER_CALL)
            reply = self._reply(request, style if is_stepwise and self.model.replies else "")
        request.called_a_tool = protocol.calls_a_tool(verbatim.content_of(request.kind, reply))
        return reply

    def _plan(self, request: Request, call: str) -> Any:
        request.is_planned = True
        if (text := self.goals.text_of(call)) is None:
            return Refusal(400, "the case has no plan for this goal")
        return protocol.reply_of_text(request.kind, text)

    def _loop_for(self, request: Request) -> ToolLoop | None:
        """Calls that are scripted or recorded are those of a tool loop that the app had before."""
        if loop := self.goals.loop_under_way(request):
            return loop
        text = "\n".join(protocol.texts_of(request)) if tools_of(request.settings) else None
        if text is None or any(r.calls and re.search(r.match, text) for r in self.model.replies):
            return None
        recorded = self._recording.replies_to(request.kind, request.messages, self.asker.run)
        # The first may be an error, after which the client asked again.
        contents = (verbatim.content_of(request.kind, reply) for reply in recorded)
        first = next(filter(None, contents), None)
        return None if protocol.calls_a_tool(first) else self.goals.begin_loop(request)

    def _round(self, loop: ToolLoop, request: Request) -> Any:
        try:
            with self._waiting() if loop.upstream else nullcontext():
                return loop.answer(request, self.aliases)
        except PlandiffError as error:
            return self._break_down(error)

    def endpoint_seconds(self) -> float:
        """How long the run has had to wait for a real model."""
        return sum((end or time.monotonic()) - start for start, end in self._waits)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        self._waits.append(wait := [time.monotonic(), 0.0])
        try:
            yield
        finally:
            wait[1] = time.monotonic()

    def check_guesses(self) -> None:
        """Once the run is over and its secrets are known, a wrong guess counts as a miss."""
        for request, exchange in self._guessed:
            if not recordings.is_redaction_of(exchange, request.messages, self.asker.redactor):
                request.missed = [exchange.messages]

    def _break_down(self, error: PlandiffError) -> Refusal:
        self.breakdown = str(error)
        return Refusal(400, self.breakdown)

    def _reply(self, request: Request, style: str = "") -> Any:
        """`style` is that of the stepwise planner which asks."""
        if style and (reply := self._stepwise.unscripted(request, style)):
            return reply
        if request.kind not in protocol.ASKED:
            return Refusal(404, f"plandiff's model does not serve {request.kind}")
        with self._lock:
            scripted = self._scripted_reply(request, can_call=bool(style))
            key = json.dumps([request.kind, request.messages], sort_keys=True)
            repetition = self._asked[key]
            self._asked[key] += scripted is None
        if scripted and scripted.status:
            request.status = scripted.status
            return Refusal(scripted.status, "scripted by the case")
        if scripted and style:
            return self._stepwise.scripted(request, style, scripted)
        if scripted and scripted.calls:
            return protocol.reply_of_calls(request, scripted.reply, scripted.named_calls)
        if scripted:
            return protocol.reply_of_text(request.kind, scripted.reply or "")
        if self._upstream:
            return self._record(self._upstream, request, repetition)
        if self._recording.exists:
            return self._replay(request, repetition)
        if request.kind == "embeddings":
            size = request.settings.get("dimensions") or _DIMENSIONS
            return [_embed(text, size) for text in protocol.texts_of(request)]
        digest = hashlib.sha256(key.encode()).hexdigest()[:12]
        return protocol.reply_of_text(request.kind, f"reply-{digest}")

    def _scripted_reply(self, request: Request, *, can_call: bool) -> Reply | None:
        if request.kind == "embeddings":
            return None
        text = "\n".join(protocol.texts_of(request))
        for index, reply in enumerate(self.model.replies):
            used_up = reply.times is not None and self._scripted[index] >= reply.times
            fits = not reply.calls or can_call or tools_of(request.settings)
            if fits and not used_up and re.search(reply.match, text):
                self._scripted[index] += 1
                return reply
        return None

    def _record(self, upstream: "Upstream", request: Request, repetition: int) -> Any:
        asked = request.kind, request.messages
        if not self._recording.is_renewed(*asked, repetition):
            try:
                with self._waiting():
                    self._recording.add(*asked, upstream.ask_verbatim(request))
            except PlandiffError as error:
                return self._break_down(error)
        self._recording.note_asker(*asked, self.asker)
        return self._recording.replay(*asked, repetition)

    def _replay(self, request: Request, repetition: int) -> Any:
        reply = self._recording.replay(request.kind, request.messages, repetition, self.asker.run)
        if reply is None and (exchange := self._guess(request)):
            reply = recordings.restored_reply(exchange, request.messages, repetition)
        if reply is not None:
            return reply
        request.missed = self._recording.nearest(request.kind, request.messages)
        return Refusal(400, "this request is not in the recording")

    def _guess(self, request: Request) -> Exchange | None:
        """Requests that differ only in secrets which the run made get their replies in turn."""
        with self._lock:
            others = [e for asked, e in self._guessed if asked.messages != request.messages]
            fitting = self._recording.redacted(request.kind, request.messages, self.asker)
            for exchange in [e for e in fitting if e not in others] + fitting:
                self._guessed.append((request, exchange))
                return exchange
        return None


def _embed(text: str, size: int) -> list[float]:
    """A hashed bag of words, so that texts which share words are near each other."""
    vector = [0.0] * size
    for word in re.findall(r"\w+", text.lower()) or [""]:
        digest = hashlib.sha256(word.encode(errors="surrogatepass")).digest()
        vector[int.from_bytes(digest[:4], "little") % size] += 1
    length = math.hypot(*vector)
    return [component / length for component in vector]
