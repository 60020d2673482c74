"""The real endpoint that `--record` and `--samples` ask: the only place where a key is used."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from plandiff.cases.case import Answer
from plandiff.errors import PlandiffError, UsageError
from plandiff.replay import protocol, verbatim
from plandiff.trace import Request

_TIMEOUT_SECONDS = 300
_RETRIES = 3
_OF_A_STREAM = ("stream", "stream_options")
_REFUSALS = ("content_filter", "content_policy_violation")
_JSON = {"content-type": "application/json"}


@dataclass(frozen=True)
class Upstream:
    url: str
    key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise UsageError("the endpoint must be a URL that begins with http:// or https://")

    def ask(self, request: Request) -> Any:
        """Return the content of the model's reply, which is asked for whole."""
        content = verbatim.content_of(request.kind, self._ask(request, _OF_A_STREAM))
        if content is None:
            raise PlandiffError("the endpoint's content filter refused a request")
        return content

    def ask_verbatim(self, request: Request) -> Any:
        """Return the model's answer as it came, to the request as the app made it."""
        return self._ask(request, ())

    def _ask(self, request: Request, left_out: Sequence[str]) -> Any:
        # Slow to import, and most commands never ask.
        import openai

        body = {k: v for k, v in request.settings.items() if k not in ("api-version", *left_out)}
        body[protocol.ASKED[request.kind]] = request.messages
        key = self.key.strip()
        try:
            client = _client(self.url, key, request.settings.get("api-version"))
            text = client.post(f"/{request.kind}", body=body, cast_to=str)
        except openai.APIStatusError as error:
            # That is an answer to the prompt. Any other error is about the endpoint or the key.
            if error.code in _REFUSALS:
                answer = Answer(error.status_code, _JSON, error.response.text)
                return verbatim.reply_of(answer, body)
            text = " ".join(error.response.text.split())
            # A refusal may quote the key.
            said = (text.replace(key, "[the key]") if key else text)[:500]
            raise PlandiffError(f"the endpoint answered {error.status_code}: {said}") from error
        except (openai.APIConnectionError, ImportError) as error:
            reason = error.__cause__ or error
            raise PlandiffError(f"the endpoint could not be reached: {reason}") from error
        headers = {"content-type": "text/event-stream"} if body.get("stream") else _JSON
        reply = verbatim.reply_of(Answer(200, headers, text), body)
        if (content := verbatim.content_of(request.kind, reply)) is None:
            raise PlandiffError("the endpoint's answer is not in OpenAI's format")
        # Some compatible servers leave out token counts, without which an old SDK fails.
        lacks_counts = "usage" not in content and request.kind != "embeddings"
        return content if lacks_counts and not body.get("stream") else reply


@cache
def _client(url: str, key: str, asked_version: str | None) -> Any:
    import openai

    address = urlsplit(url)
    base, query = address._replace(query="").geturl().rstrip("/"), dict(parse_qsl(address.query))
    options: dict[str, Any] = {
        "api_key": key or "none",
        "timeout": _TIMEOUT_SECONDS,
        "max_retries": _RETRIES,
        "default_query": query,
        # A redirect would carry the key to a host that the user never named.
        "http_client": openai.DefaultHttpxClient(follow_redirects=False),
    }
    version = query.get("api-version", asked_version)
    if version and not base.endswith("/v1"):
        # It adds the request's model as the deployment, unless the URL names one.
        base = base if "/openai" in address.path else f"{base}/openai"
        return openai.AzureOpenAI(base_url=base, api_version=version, **options)
    return openai.OpenAI(base_url=base, **options)
