"""Pointing every OpenAI client in the run at the host's loopback model."""

import functools
import os
import re
from typing import Any

import openai
from openai._base_client import BaseClient

from . import wire
from .secrets import PLACEHOLDER
from .tracer import Tracer, current_call

# Azure names the model in the path. Whatever comes before is the real service's own prefix.
_API_PATH = re.compile(r"(/deployments/[^/]+)?/(chat/completions|completions|embeddings)$")

_url = ""


def point_at(url: str) -> None:
    global _url
    _url = os.environ["OPENAI_BASE_URL"] = url


def redirect_clients() -> None:
    """OPENAI_BASE_URL alone would miss Azure's clients, and any that is given its own URL."""
    build_request = BaseClient._build_request

    @functools.wraps(build_request)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        request = build_request(*args, **kwargs)
        known = _API_PATH.search(request.url.path)
        request.url = type(request.url)(_url + (known[0] if known else request.url.path))
        request.headers["Host"] = request.url.netloc.decode()
        for credential in ("Authorization", "api-key"):
            request.headers.pop(credential, None)
        if Tracer.active is None:
            request.headers[wire.CALL_HEADER] = wire.SETUP_CALL
        elif call := current_call.get():
            request.headers[wire.CALL_HEADER] = str(call.number)
        return request

    BaseClient._build_request = redirected


@functools.cache
def client() -> Any:
    """Made once, before the fork where possible: its TLS context is slow to build."""
    import semantic_kernel.connectors.ai.open_ai  # noqa: F401

    shared = openai.AsyncOpenAI(api_key=PLACEHOLDER, base_url="http://127.0.0.1/")
    # The client imports each part of its API on first use.
    _ = shared.chat.completions, shared.embeddings
    return shared


def add_service(kernel: Any, name: str, service_id: str = "default") -> None:
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion

    kernel.add_service(
        OpenAIChatCompletion(ai_model_id=name, service_id=service_id, async_client=client())
    )


def add_missing_services(kernel: Any, name: str) -> None:
    """Give the kernel a model under each service id that its functions may ask for."""
    wanted: dict[str, None] = {}
    for plugin in kernel.plugins.values():
        for function in plugin.functions.values():
            takes = {parameter.name for parameter in function.parameters}
            if function.is_prompt or takes & {"kernel", "service", "execution_settings"}:
                settings = getattr(function, "prompt_execution_settings", None) or ()
                wanted |= dict.fromkeys(["default", *settings])
    for service_id in wanted:
        if service_id not in kernel.services:
            add_service(kernel, name, service_id)
