import os
import secrets
import uuid

from semantic_kernel.functions import kernel_function

_outbox = []


class Mail:
    def __init__(self, sender):
        self.sender = sender

    @kernel_function
    def queue(self, input: str) -> str:
        _outbox.append(
            {
                "id": str(uuid.uuid4()),
                "from": self.sender,
                "body": input,
                "survey": f"survey-{secrets.token_hex(4)}",
            }
        )
        return input

    @kernel_function
    def page(self, input: str) -> str:
        raise ConnectionError("no pager is set up")


def make_mail():
    return Mail(f"{os.environ['HELPDESK_TEAM']}@example.com")


def outbox():
    return _outbox
