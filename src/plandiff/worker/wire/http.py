"""How a worker's HTTP requests reach the host, and what the two say about each one."""

import re
from dataclasses import dataclass, field

# Tells the loopback model which call a request belongs to, or that it is no part of the run.
CALL_HEADER = "X-Plandiff-Call"
SETUP_CALL = "setup"
# Tells the loopback model where a request would have gone.
ADDRESS_HEADER = "X-Plandiff-Address"
# Names the answer that a request to any other service is to get, as RUN/NUMBER.
ANSWER_HEADER = "X-Plandiff-Answer"
# Where an OpenAI client goes that is told of no other place.
OPENAI_URL = "https://api.openai.com/v1"
# A stepwise planner's own. "tools" follows, or else what it wants between plugin and function.
PLANNER_CALL = "planner:"
# A program's planner that asks for a plan. The number of the plan that it is to get follows.
PLAN_CALL = PLANNER_CALL + "goal:"
# In place of a run's own part of the model's URL, for a worker that is warming up.
REHEARSAL = "rehearsal"
# Below a run's URL: where the worker asks what to do with a request to any other service.
NETWORK_PATH = "/network/"
# And where it asks which plan a goal gets.
GOAL_PATH = "/goal"
# Azure names the model in the path. Whatever comes before is the real service's own prefix.
MODEL_PATH = re.compile(
    r"(?:/deployments/([^/]+))?/(chat/completions|completions|embeddings|responses)$"
)


@dataclass
class Outgoing:
    """An HTTP request as its client would send it. Bodies are in base64."""

    method: str
    url: str
    headers: list[tuple[str, str]]
    body: str
    call: int | None = None
    # The calls that it had to wait for, and whether it has a task or a thread of its own.
    after: list[int] = field(default_factory=list)
    is_concurrent: bool = False
    is_from_model_client: bool = False


@dataclass
class Incoming:
    """An HTTP response. Its body is in the pieces in which it came, each in base64."""

    status: int
    reason: str
    headers: list[tuple[str, str]]
    pieces: list[str] = field(default_factory=list)


@dataclass
class Route:
    number: int
    # By the host. If not, the request goes out, and the host may want its answer.
    is_answered: bool
    is_kept: bool = False
