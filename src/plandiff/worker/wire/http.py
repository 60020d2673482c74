"""This module defines how a worker's HTTP requests reach the host, and the messages about them.

The host runs a server on loopback. That server plays the model, and answers for other services.
"""

import re
from dataclasses import dataclass, field

from .sites import Site

# This header tells the host's model who sent a request. Its value is a call's number, or is based
# on `SETUP_CALL`, `PLANNER_CALL` or `PLAN_CALL`.
CALL_HEADER = "X-Plandiff-Call"
# This value marks a request that only sets the run up, and so is no part of the trace.
SETUP_CALL = "setup"
# This header tells the host's model the URL to which a request would have gone.
ADDRESS_HEADER = "X-Plandiff-Address"
# This header tells the host's model which of the user's lines made a request, as a `Site` in JSON.
SITE_HEADER = "X-Plandiff-Site"
# This header marks a request that belongs to a successor's turn.
TURN_HEADER = "X-Plandiff-Turn"
# This header names the answer that the host is to give for another service, as RUN/NUMBER.
ANSWER_HEADER = "X-Plandiff-Answer"
# This is the default base URL of an OpenAI client.
OPENAI_URL = "https://api.openai.com/v1"
# This prefix marks a planner's own request. For a stepwise planner it is followed by "tools", or by
# the separator that the planner expects between a plugin's name and a function's.
PLANNER_CALL = "planner:"
# This prefix marks a request in which a program's planner asks for a plan. In a run it is followed
# by the index of the plan to answer with, and in a capture by the goal.
PLAN_CALL = PLANNER_CALL + "goal:"
# A worker that is warming up puts this in the model's URL, in place of the part that names a run.
WARM_UP_TOKEN = "rehearsal"
# At this path below a run's URL, the worker asks what to do with a request to another service.
NETWORK_PATH = "/network/"
# At this path below a run's URL, the worker asks which of the case's plans belongs to a goal.
GOAL_PATH = "/goal"
# This matches the end of the path of a request to a model, after the service's own prefix. The
# groups are the deployment, by which Azure names the model, and the endpoint.
MODEL_PATH = re.compile(
    r"(?:/deployments/([^/]+))?/(chat/completions|completions|embeddings|responses)$"
)


@dataclass
class OutgoingRequest:
    """An `OutgoingRequest` holds an HTTP request as its client would send it."""

    method: str
    url: str
    headers: list[tuple[str, str]]
    # The body, in base64.
    body: str
    # The number of the call that sent the request, or None outside any call.
    call: int | None = None
    # The numbers of the calls that the request had to wait for.
    after: list[int] = field(default_factory=list)
    # Whether the request was sent from a task or a thread of its own.
    is_concurrent: bool = False
    # Whether an OpenAI client built the request.
    is_from_model_client: bool = False
    # The user's line that sent the request.
    site: Site | None = None


@dataclass
class IncomingResponse:
    """An `IncomingResponse` holds an HTTP response."""

    status: int
    reason: str
    headers: list[tuple[str, str]]
    # The body, as the chunks in which it arrived, each in base64.
    pieces: list[str] = field(default_factory=list)


@dataclass
class Route:
    """A Route is the host's decision on where one HTTP request is to go."""

    # The number by which the worker refers to the request in later messages.
    number: int
    # Whether the host answers the request. If not, the request goes to the real service.
    is_answered: bool
    # Whether the host wants a copy of the real service's response, in order to record it.
    is_kept: bool = False
