"""The real endpoint that `--record` and `--samples` ask: the only place where a key is used."""

import json
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any

from plandiff.errors import PlandiffError, UsageError
from plandiff.replay import protocol
from plandiff.trace import Request

_TIMEOUT_SECONDS = 120


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the key to a host that the user never named."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


@dataclass(frozen=True)
class Upstream:
    url: str
    key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise UsageError("the endpoint must be a URL that begins with http:// or https://")

    def ask(self, request: Request) -> Any:
        base = urllib.parse.urlsplit(self.url)
        url = base._replace(path=f"{base.path.rstrip('/')}/{request.kind}").geturl()
        body = {**request.settings, protocol.ASKED[request.kind]: request.messages}
        headers = {"Content-Type": "application/json"}
        if key := self.key.strip():
            # Azure reads the second.
            headers |= {"Authorization": f"Bearer {key}", "api-key": key}
        outgoing = urllib.request.Request(url, json.dumps(body).encode(), headers)
        try:
            opener = urllib.request.build_opener(_NoRedirects)
            with opener.open(outgoing, timeout=_TIMEOUT_SECONDS) as response:
                return protocol.unwrap(request.kind, json.load(response))
        except urllib.error.HTTPError as error:
            # Its body is left out, since a refusal may quote the key.
            raise PlandiffError(f"the endpoint answered {error.code} {error.reason}") from error
        except (OSError, HTTPException) as error:
            raise PlandiffError(f"the endpoint could not be reached: {error}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise PlandiffError("the endpoint's answer is not in OpenAI's format") from error
