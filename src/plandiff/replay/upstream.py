"""Ask the real model's endpoint, for `--record` and `--samples`.

This is the only place where the endpoint's key is used.
"""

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
_STREAM_SETTINGS = ("stream", "stream_options")
_CONTENT_FILTER_CODES = ("content_filter", "content_policy_violation")
_JSON_HEADERS = {"content-type": "application/json"}


@dataclass(frozen=True)
class Upstream:
    """An Upstream is a real OpenAI or Azure OpenAI endpoint, with the key for it."""

    url: str
    key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        """Raise UsageError unless the URL is an HTTP or HTTPS one."""
        if not self.url.startswith(("http://", "https://")):
            raise UsageError("the endpoint must be a URL that begins with http:// or https://")

    def ask(self, request: Request) -> Any:
        """Ask without streaming, and return the reply's content in one of the forms of `protocol`.

        Raise PlandiffError if the endpoint fails, or its content filter refuses the request.
        """
        content = verbatim.content_of(request.kind, self._ask(request, _STREAM_SETTINGS))
        if content is None:
            raise PlandiffError("the endpoint's content filter refused a request")
        return content

    def ask_verbatim(self, request: Request) -> Any:
        """Send the request as the app made it, and return the answer in the form for a recording.

        A content filter's refusal counts as an answer. Raise PlandiffError for any other failure.
        """
        return self._ask(request, ())

    def _ask(self, request: Request, omitted_settings: Sequence[str]) -> Any:
        """Post a request without `omitted_settings`, and return the answer as a verbatim reply.

        A non-streamed answer with no token counts is returned as its content alone, so that counts
        are added when it is served. Raise PlandiffError if the endpoint is unreachable, fails, or
        does not answer in OpenAI's format.
        """
        # openai is slow to import, and most commands never ask an endpoint.
        import openai

        body = {
            name: value
            for name, value in request.settings.items()
            if name not in ("api-version", *omitted_settings)
        }
        body[protocol.PROMPT_KEYS[request.kind]] = request.messages
        key = self.key.strip()
        try:
            client = _client(self.url, key, request.settings.get("api-version"))
            text = client.post(f"/{request.kind}", body=body, cast_to=str)
        except openai.APIStatusError as error:
            # A filter's refusal answers the prompt. Any other error is about the endpoint or key.
            if error.code in _CONTENT_FILTER_CODES:
                answer = Answer(error.status_code, _JSON_HEADERS, error.response.text)
                return verbatim.reply_of(answer, body)
            text = " ".join(error.response.text.split())
            # An error may quote the key.
            if key:
                text = text.replace(key, "[the key]")
            detail = text[:500]
            raise PlandiffError(f"the endpoint answered {error.status_code}: {detail}") from error
        except (openai.APIConnectionError, ImportError) as error:
            reason = error.__cause__ or error
            raise PlandiffError(f"the endpoint could not be reached: {reason}") from error
        headers = {"content-type": "text/event-stream"} if body.get("stream") else _JSON_HEADERS
        reply = verbatim.reply_of(Answer(200, headers, text), body)
        if (content := verbatim.content_of(request.kind, reply)) is None:
            raise PlandiffError(
                "the endpoint's answer is not in OpenAI's format. "
                "Check that the endpoint's URL is the base URL of an OpenAI-compatible API."
            )
        # Some compatible servers leave out token counts, without which an old SDK fails.
        lacks_usage = "usage" not in content and request.kind != "embeddings"
        return content if lacks_usage and not body.get("stream") else reply


@cache
def _client(url: str, key: str, request_api_version: str | None) -> Any:
    """Return a cached OpenAI client for a URL.

    It is an Azure client if the URL or the request names an `api-version`, unless the URL ends in
    `/v1`.
    """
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
    version = query.get("api-version", request_api_version)
    if version and not base.endswith("/v1"):
        # The Azure client adds the request's model as the deployment, unless the URL names one.
        base = base if "/openai" in address.path else f"{base}/openai"
        return openai.AzureOpenAI(base_url=base, api_version=version, **options)
    return openai.OpenAI(base_url=base, **options)
