"""Telling a secret from an ordinary environment variable, and what a worker gets instead."""

import re

PLACEHOLDER = "plandiff-placeholder"

# What connectors and the old SDK's settings helpers insist on, whatever they then talk to.
MODEL_PLACEHOLDERS = {
    "OPENAI_API_KEY": PLACEHOLDER,
    "OPENAI_CHAT_MODEL_ID": "gpt-4o-mini",
    "OPENAI_TEXT_MODEL_ID": "gpt-3.5-turbo-instruct",
    "OPENAI_EMBEDDING_MODEL_ID": "text-embedding-3-small",
    "AZURE_OPENAI_API_KEY": PLACEHOLDER,
    "AZURE_OPENAI_ENDPOINT": "https://plandiff.invalid",
    "AZURE_OPENAI_API_VERSION": "2024-02-01",
    "AZURE_OPENAI_DEPLOYMENT_NAME": "gpt-4o-mini",
    "AZURE_OPENAI_CHAT_DEPLOYMENT_NAME": "gpt-4o-mini",
    "AZURE_OPENAI_EMBEDDING_DEPLOYMENT_NAME": "text-embedding-3-small",
}

_SECRET_NAME = re.compile(
    r"KEYS?(_|$)|TOKENS?(_|$)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|CONNECTION_?STR"
    r"|(^|_)(AUTH|AUTHORIZATION|PASS|PAT|DSN|SAS|WEBHOOK)(_|$)|._PWD$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"^sk-|://[^/\s@]*:[^/\s@]+@|PRIVATE KEY|(?i:password|accountkey)=")


def is_secret(name: str, value: str) -> bool:
    # MAX_TOKENS=256 is a setting.
    if value.isdigit() and name.upper().endswith("TOKENS"):
        return False
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))
