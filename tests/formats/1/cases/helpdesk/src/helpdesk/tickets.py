import os
from datetime import UTC, datetime

from semantic_kernel.functions import kernel_function

from .database import connection


class Tickets:
    def __init__(self, prefix):
        self.prefix = prefix

    @kernel_function
    def open(self, input: str, customer: str) -> str:
        opened = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M")
        with connection:
            row = connection.execute(
                "INSERT INTO tickets VALUES (NULL, ?, ?, ?, ?)",
                (customer, input, os.environ["HELPDESK_TEAM"], opened),
            )
        return f"ticket {self.prefix}-{row.lastrowid} is open"

    @kernel_function
    def escalate(self, input: str) -> str:
        raise RuntimeError("escalate is retired; use open")
