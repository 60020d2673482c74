"""Where one side's HTTP requests go: to the case's answers, to its recording, or out."""

import re
import threading
from collections import Counter
from urllib.parse import unquote_plus

from plandiff.cases.case import Answer, Run
from plandiff.redaction import marks
from plandiff.replay import http
from plandiff.replay.recordings import Asker, Contact, Recording
from plandiff.trace import Sent, canonical
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding

# A status that no client tries again.
_NO_ANSWER = Answer(421, {}, "plandiff: `network` is `replay`, and the case has no answer to this")


class Network:
    def __init__(
        self, run: Run, recording: Recording, asker: Asker, *, records: bool, leads: bool
    ) -> None:
        """The side that `leads` is the one whose requests are recorded."""
        self.values = Encoding({})
        self.sent: list[tuple[wire.Outgoing, Sent]] = []
        self._run = run
        self._recording = recording
        self._asker = asker
        self._records = records
        self._leads = leads
        self._answers: dict[int, Answer] = {}
        self._uses: Counter[int] = Counter()
        self._lock = threading.Lock()

    def route(self, outgoing: wire.Outgoing) -> wire.Route:
        sent = Sent(request=http.compared(outgoing, self.values))
        line, body = http.request_line(outgoing, self.values), http.body_of(sent.request)
        with self._lock:
            number = len(self.sent)
            self.sent.append((outgoing, sent))
            answer = self._scripted(line)
            goes_out = self._run.network == "live" or (self._records and self._leads)
            if answer is None and goes_out:
                return wire.Route(number, is_answered=False, is_kept=self._records and self._leads)
            answer = answer or self._recorded(line, body)
        sent.is_unanswered = answer is None
        self._answers[number] = answer or _NO_ANSWER
        return wire.Route(number, is_answered=True)

    def answer(self, number: int) -> tuple[int, list[tuple[str, str]], bytes]:
        return http.on_the_wire(self._answers[number])

    def keep(self, number: int, received: wire.Incoming) -> None:
        outgoing, sent = self.sent[number]
        self._asker.redactor.learn(sent.request)
        contact = contact_of(self._run.name, outgoing, received, self.values)
        self._recording.add_contact(contact, self._asker.redactor)

    def _scripted(self, line: str) -> Answer | None:
        for rule in self._run.http:
            is_left = rule.times is None or self._uses[id(rule)] < rule.times
            if is_left and re.search(rule.match, line):
                self._uses[id(rule)] += 1
                return rule.answer
        return None

    def _recorded(self, line: str, body: object) -> Answer | None:
        """By its URL, and if it can be by its body, which may hold a time or a random id."""
        contacts = [
            v
            for v in self._recording.contacts
            if _fits(unquote_plus(v.request), unquote_plus(line))
        ]
        exact = [contact for contact in contacts if _fits(canonical(contact.body), canonical(body))]
        own = [[v for v in found if v.run == self._run.name] for found in (exact, contacts)]
        # Another run's answer will do only if it is to the very same request.
        if not (found := own[0] or own[1] or exact):
            return None
        contact = next((v for v in found if not self._uses[id(v)]), found[-1])
        self._uses[id(contact)] += 1
        return contact.answer


def contact_of(
    run: str, outgoing: wire.Outgoing, received: wire.Incoming, values: Encoding
) -> Contact:
    line, body = http.request_line(outgoing, values), http.body_of(http.compared(outgoing, values))
    return Contact(run=run, request=line, body=body, answer=http.kept(received))


def _fits(recorded: str, asked: str) -> bool:
    return recorded == asked or marks.bind(recorded, asked) is not None
