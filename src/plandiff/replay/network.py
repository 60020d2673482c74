"""Where one side's HTTP requests go: to the case's answers, to its recording, or out."""

import re
import threading
from collections import Counter
from urllib.parse import unquote_plus

from plandiff.cases.case import Answer, Run
from plandiff.redaction import marks
from plandiff.redaction.walking import rewrite
from plandiff.replay import http
from plandiff.replay.recordings import Asker, Contact, Recording
from plandiff.trace import Sent, canonical
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding

# A status that no client tries again.
_NO_ANSWER = Answer(421, {}, "plandiff: `network` is `replay`, and the case has no answer to this")
_NOT_SERVED = Answer(404, {}, "plandiff's model does not serve this; give an answer under `http`")
# What may be an id that the program drew: a word of some length with a digit in it, or a UUID.
_ID = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]{6,}")


class Network:
    def __init__(
        self,
        run: Run,
        recording: Recording,
        asker: Asker,
        aliases: dict[str, str],
        *,
        records: bool,
        leads: bool,
    ) -> None:
        """The side that `leads` is the one whose requests are recorded."""
        self.values = Encoding(aliases)
        self.sent: list[tuple[wire.Outgoing, Sent]] = []
        self._run = run
        self._recording = recording
        self._asker = asker
        self._records = records
        self._leads = leads
        self._answers: dict[int, Answer] = {}
        self._received: dict[int, wire.Incoming] = {}
        self._uses: Counter[int] = Counter()
        self._lock = threading.Lock()

    def route(self, outgoing: wire.Outgoing) -> wire.Route:
        sent = Sent(request=http.compared(outgoing, self.values))
        line, body = http.request_line(outgoing, self.values), http.body_of(sent.request)
        is_recorded = self._records and self._leads
        # Only a key that the user has supplied for `--record` lets a model's client out.
        is_kept_in = outgoing.is_from_model_client and not (is_recorded and _has_real_key(sent))
        with self._lock:
            number = len(self.sent)
            self.sent.append((outgoing, sent))
            answer = self._scripted(line)
            if answer is None and (self._run.network == "live" or is_recorded) and not is_kept_in:
                return wire.Route(number, is_answered=False, is_kept=is_recorded)
            answer = answer or self._recorded(line, body, outgoing.is_from_model_client)
        if answer is None and self._run.network == "live":
            answer = _NOT_SERVED
        sent.is_unanswered = answer is None
        self._answers[number] = answer or _NO_ANSWER
        return wire.Route(number, is_answered=True)

    def answer(self, number: int) -> Answer:
        """Return the answer to a request. A secret that it gives back is the run's own."""
        answer, values = self._answers[number], marks.by_mark(self._run.placeholders)
        if not values:
            return answer
        filled: Answer = rewrite(
            answer, lambda item, _: marks.fill(item, values) if isinstance(item, str) else item
        )
        return filled

    def keep_head(self, number: int, received: wire.Incoming) -> None:
        self._received[number] = received

    def keep_piece(self, number: int, piece: str) -> None:
        self._received[number].pieces.append(piece)

    def record(self) -> None:
        """Add the real answers to the recording. The side that got them must have ended."""
        for number, received in sorted(self._received.items()):
            outgoing, sent = self.sent[number]
            self._asker.redactor.learn(sent.request)
            contact = contact_of(self._run.name, outgoing, received, self.values)
            self._recording.add_contact(contact, self._asker.redactor)
        self._received.clear()

    def _scripted(self, line: str) -> Answer | None:
        for rule in self._run.http:
            is_left = rule.times is None or self._uses[id(rule)] < rule.times
            if is_left and re.search(rule.match, line):
                self._uses[id(rule)] += 1
                return rule.answer
        return None

    def _recorded(self, line: str, body: object, is_for_a_model: bool) -> Answer | None:
        """Find an answer by URL, and if it can be by body too, which may hold a time or an id."""
        everything = self._recording.contacts
        contacts = [v for v in everything if _fits(_plain(v.request), _plain(line))]
        if not contacts:
            vague = _last_of_path if is_for_a_model else _without_ids
            ours = (contact for contact in everything if contact.run == self._run.name)
            contacts = [v for v in ours if _fits(vague(_plain(v.request)), vague(_plain(line)))]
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
    return Contact(run=run, request=line, body=body, answer=http.kept(outgoing, received))


def _has_real_key(sent: Sent) -> bool:
    supplied = marks.supplied().values()
    return any(credential in supplied for credential in sent.request["credentials"])


def _plain(line: str) -> str:
    """Spell a request's line the same way whichever client has sent it."""
    line = re.sub(r"^(\S+ (?:http://[^/?]*?(?=:80\b)|https://[^/?]*?(?=:443\b))):\d+", r"\1", line)
    return unquote_plus(re.sub(r"^(\S+ \w+://[^/?]*)(?=\?|$)", r"\1/", line.partition("#")[0]))


def _without_ids(line: str) -> str:
    method, _, rest = line.partition("://")
    host, _, path = rest.partition("/")
    return f"{method}://{host}/{_ID.sub('<id>', path)}"


def _last_of_path(line: str) -> str:
    """Drop a model's address from a line. A captured plan does not say where its model was."""
    return line.split()[0] + re.split("/(?:v1|openai)(?=/)", line)[-1]


def _fits(recorded: str, asked: str) -> bool:
    return recorded == asked or marks.bind(recorded, asked) is not None
