"""Route one side's HTTP requests: to the case's answers, to its recording, or to the network."""

import re
import threading
from collections import Counter
from urllib.parse import unquote_plus

from plandiff.cases.case import Answer, Run
from plandiff.redaction import marks
from plandiff.redaction.walking import rewrite
from plandiff.replay import http
from plandiff.replay.recordings import Contact, Recording, RunIdentity
from plandiff.trace import ServiceRequest, canonical
from plandiff.worker import wire
from plandiff.worker.tracing.values import Encoding

# No client retries a request after status 421.
_NO_ANSWER = Answer(421, {}, "plandiff: `network` is `replay`, and the case has no answer to this")
_NOT_SERVED = Answer(404, {}, "plandiff's model does not serve this; give an answer under `http`")
# This matches what may be a random id: a word of some length with a digit in it, or a UUID.
_ID = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]{6,}")


class Network:
    """A Network answers, logs and records the HTTP requests of one side of one run.

    It handles every request but those that the loopback model serves.
    """

    def __init__(
        self,
        run: Run,
        recording: Recording,
        identity: RunIdentity,
        aliases: dict[str, str],
        *,
        records: bool,
        leads: bool,
    ) -> None:
        """Set up the routing for one side of `run`.

        `records` says whether the command is recording, and `leads` whether this is the side whose
        requests then go out and are recorded.
        """
        self._encoding = Encoding(aliases)
        self.sent: list[tuple[wire.OutgoingRequest, ServiceRequest]] = []
        self._run = run
        self._recording = recording
        self._identity = identity
        self._is_recording = records
        self._is_recorded_side = leads
        self._answers: dict[int, Answer] = {}
        self._received: dict[int, wire.IncomingResponse] = {}
        # How often each scripted rule and recorded contact has been used, by its `id`.
        self._uses: Counter[int] = Counter()
        self._lock = threading.Lock()

    def route(self, outgoing: wire.OutgoingRequest) -> wire.Route:
        """Log a request, and decide whether the host answers it or it goes out to the network.

        A scripted answer comes first. Failing that, the request goes out if the network is live or
        this side is being recorded. Otherwise it gets a recorded answer, or else an error. The
        worker fetches the answer by the route's number.
        """
        sent = ServiceRequest(request=http.normalize_request(outgoing, self._encoding))
        sent.site = wire.Site(*outgoing.site) if outgoing.site else None
        line, body = http.request_line(outgoing, self._encoding), http.body_of(sent.request)
        is_recorded = self._is_recording and self._is_recorded_side
        # Only a key that the user has supplied for `--record` lets a model's client out.
        must_stay_local = outgoing.is_from_model_client and not (
            is_recorded and _has_real_key(sent)
        )
        with self._lock:
            number = len(self.sent)
            self.sent.append((outgoing, sent))
            answer = self._take_scripted_answer(line)
            if (
                answer is None
                and (self._run.network == "live" or is_recorded)
                and not must_stay_local
            ):
                return wire.Route(number, is_answered=False, is_kept=is_recorded)
            answer = answer or self._take_recorded_answer(line, body, outgoing.is_from_model_client)
        if answer is None and self._run.network == "live":
            answer = _NOT_SERVED
        sent.is_unanswered = answer is None
        sent.reply = hash(repr(answer)) if answer else None
        self._answers[number] = answer or _NO_ANSWER
        return wire.Route(number, is_answered=True)

    def answer(self, number: int) -> Answer:
        """Return the answer to a routed request, with the run's placeholders for its secrets."""
        answer, values = self._answers[number], marks.key_by_mark(self._run.placeholders)
        if not values:
            return answer
        filled: Answer = rewrite(
            answer, lambda item, _: marks.fill(item, values) if isinstance(item, str) else item
        )
        return filled

    def keep_head(self, number: int, received: wire.IncomingResponse) -> None:
        """Store the status and headers of a real response, for `record`."""
        self._received[number] = received

    def keep_piece(self, number: int, piece: str) -> None:
        """Add a piece, in base64, to the body of a real response."""
        self._received[number].pieces.append(piece)

    def record(self) -> None:
        """Add the real answers to the recording. The side that got them must have ended."""
        for number, received in sorted(self._received.items()):
            outgoing, sent = self.sent[number]
            self._identity.redactor.learn(sent.request)
            contact = contact_of(self._run.name, outgoing, received, self._encoding)
            self._recording.add_contact(contact, self._identity.redactor)
        self._received.clear()

    def _take_scripted_answer(self, line: str) -> Answer | None:
        """Return the answer of the first `http` rule that matches, and count one use of the rule.

        A rule that has used up its `times` is skipped. Return None if no rule is left.
        """
        for rule in self._run.http:
            has_uses_left = rule.times is None or self._uses[id(rule)] < rule.times
            if has_uses_left and re.search(rule.match, line):
                self._uses[id(rule)] += 1
                return rule.answer
        return None

    def _take_recorded_answer(self, line: str, body: object, is_for_a_model: bool) -> Answer | None:
        """Return the best recorded answer to a request and count it as used, or return None.

        This run's contacts are preferred, and among them those with the same body. The body need
        not match, since it may hold a time or an id. Equally good contacts are used in turn, and
        the last one is repeated.
        """
        contacts = self._contacts_for(line, is_for_a_model)
        same_body = [
            contact for contact in contacts if _matches(canonical(contact.body), canonical(body))
        ]
        # Another run's answer will do only if it is to the very same request.
        candidates = self._of_this_run(same_body) or self._of_this_run(contacts) or same_body
        if not candidates:
            return None
        unused = (contact for contact in candidates if not self._uses[id(contact)])
        chosen = next(unused, candidates[-1])
        self._uses[id(chosen)] += 1
        return chosen.answer

    def _contacts_for(self, line: str, is_for_a_model: bool) -> list[Contact]:
        """Return the recorded contacts that have a request's method and URL.

        If there are none, return this run's contacts that match more loosely: apart from the
        address for a request to a model, and apart from ids for any other.
        """
        contacts = self._recording.contacts
        line = _normalize_line(line)
        if exact := [c for c in contacts if _matches(_normalize_line(c.request), line)]:
            return exact
        loosen = _without_model_address if is_for_a_model else _without_ids
        return [
            contact
            for contact in self._of_this_run(contacts)
            if _matches(loosen(_normalize_line(contact.request)), loosen(line))
        ]

    def _of_this_run(self, contacts: list[Contact]) -> list[Contact]:
        """Return the contacts that were recorded for this run."""
        return [contact for contact in contacts if contact.run == self._run.name]


def contact_of(
    run_name: str,
    outgoing: wire.OutgoingRequest,
    received: wire.IncomingResponse,
    encoding: Encoding,
) -> Contact:
    """Convert a real request and its response to the entry that a recording keeps."""
    line, body = (
        http.request_line(outgoing, encoding),
        http.body_of(http.normalize_request(outgoing, encoding)),
    )
    return Contact(
        run=run_name, request=line, body=body, answer=http.recorded_answer(outgoing, received)
    )


def _has_real_key(sent: ServiceRequest) -> bool:
    """Check whether a model client's request carries a secret that the user has supplied."""
    supplied = marks.supplied_secrets().values()
    return any(credential in supplied for credential in sent.request["credentials"])


def _normalize_line(line: str) -> str:
    """Spell `METHOD URL` the same way whichever client has sent it.

    This drops a default port and a fragment, gives an empty path a slash, and undoes escapes.
    """
    line = re.sub(r"^(\S+ (?:http://[^/?]*?(?=:80\b)|https://[^/?]*?(?=:443\b))):\d+", r"\1", line)
    line = line.partition("#")[0]
    line = re.sub(r"^(\S+ \w+://[^/?]*)(?=\?|$)", r"\1/", line)
    return unquote_plus(line)


def _without_ids(line: str) -> str:
    """Replace whatever looks like an id in the path or query of `METHOD URL` with `<id>`."""
    method_and_scheme, _, rest = line.partition("://")
    host, _, path = rest.partition("/")
    return f"{method_and_scheme}://{host}/{_ID.sub('<id>', path)}"


def _without_model_address(line: str) -> str:
    """Drop the model's address from `METHOD URL`, since a captured plan does not record it."""
    return line.split()[0] + re.split("/(?:v1|openai)(?=/)", line)[-1]


def _matches(recorded: str, actual: str) -> bool:
    """Check whether two texts are equal, letting a redaction mark in `recorded` match any value."""
    return recorded == actual or marks.match_marks(recorded, actual) is not None
