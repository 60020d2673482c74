"""The kernel functions of a lending library."""

import json
import sqlite3

from semantic_kernel import KernelContext
from semantic_kernel.plugin_definition import kernel_function, kernel_function_context_parameter

BOOKS = [("Dune", 2), ("Emma", 1), ("Ulysses", 0)]


class Desk:
    def __init__(self):
        self.shelves = sqlite3.connect(":memory:")
        self.shelves.execute("create table books (title text, copies integer)")
        self.shelves.executemany("insert into books values (?, ?)", BOOKS)

    def copies_of(self, title):
        row = self.shelves.execute("select copies from books where title = ?", [title]).fetchone()
        return row[0] if row else None

    @kernel_function(description="Lend a book", input_description="A title")
    @kernel_function_context_parameter(name="reader", description="Who borrows it")
    @kernel_function_context_parameter(name="weeks", description="How long")
    def lend(self, title: str, context: KernelContext) -> str:
        copies = self.copies_of(title)
        if copies is None:
            return f"{title} is unknown"
        if copies < 1:
            return f"{title} is out, so {context['reader']} has to wait"
        loan = {"title": title, "reader": context["reader"], "days": 7 * int(context["weeks"])}
        with open("loans.jsonl", "a") as loans:
            loans.write(json.dumps(loan) + "\n")
        return f"{title} is lent for {loan['days']} days, and {copies - 1} are left"

    @kernel_function(description="Work out a fine", input_description="Days overdue")
    @kernel_function_context_parameter(name="reader", description="Who is late")
    def fine(self, days: str, context: KernelContext) -> str:
        cents = min(int(days) * 25, 500)
        return f"{context['reader']} owes {cents / 100:.2f}"

    @kernel_function(description="Reserve a book", input_description="A title")
    @kernel_function_context_parameter(name="reader", description="Who wants it")
    def reserve(self, title: str, context: KernelContext) -> str:
        with open("reserved.txt", "a") as reserved:
            reserved.write(f"{context['reader']}: {title}\n")
        return f"{title} is kept for {context['reader']}"
