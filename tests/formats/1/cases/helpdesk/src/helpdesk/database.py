"""The ticket database, opened at import in the working folder."""

import sqlite3
from pathlib import Path

connection = sqlite3.connect("tickets.db")
connection.executescript(Path("tickets.sql").read_text(encoding="utf-8"))
