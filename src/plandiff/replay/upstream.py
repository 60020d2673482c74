"""The real endpoint that `--record` and `--samples` ask: the only place where a key is used."""

import json
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from plandiff.errors import PlandiffError, UsageError
from plandiff.replay import protocol
from plandiff.trace import Request

_TIMEOUT_SECONDS = 300
_RETRIES = 3
# The reply is asked for whole, and streamed from here.
_NOT_PASSED_ON = ("stream", "stream_options", "api-version")


@dataclass(frozen=True)
class Upstream:
    url: str
    key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise UsageError("the endpoint must be a URL that begins with http:// or https://")

    def ask(self, request: Request) -> Any:
        # Slow to import, and most commands never ask.
        import openai

        body = {k: v for k, v in request.settings.items() if k not in _NOT_PASSED_ON}
        body[protocol.ASKED[request.kind]] = request.messages
        key = self.key.strip()
        try:
            client = _client(self.url, key, request.settings.get("api-version"))
            text = client.post(f"/{request.kind}", body=body, cast_to=str)
            return protocol.unwrap(request.kind, json.loads(text))
        except openai.APIStatusError as error:
            text = " ".join(error.response.text.split())
            # A refusal may quote the key.
            said = (text.replace(key, "[the key]") if key else text)[:500]
            raise PlandiffError(f"the endpoint answered {error.status_code}: {said}") from error
        except (openai.APIConnectionError, ImportError) as error:
            reason = error.__cause__ or error
            raise PlandiffError(f"the endpoint could not be reached: {reason}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise PlandiffError("the endpoint's answer is not in OpenAI's format") from error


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
