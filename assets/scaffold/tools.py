"""This service's tools. The model reads each one's name, docstring and parameters.

Every member shares this service, so keep their data apart by `member`. /data outlives the container.
"""

import sqlite3
from contextlib import closing

from server import tool


def database() -> sqlite3.Connection:
    connection = sqlite3.connect("/data/notes.db", isolation_level=None)
    connection.execute("CREATE TABLE IF NOT EXISTS notes (member TEXT, note TEXT)")
    return connection


@tool()
def add_note(member: str, note: str) -> str:
    """Keep a note for this member."""
    with closing(database()) as notes:
        notes.execute("INSERT INTO notes VALUES (?, ?)", (member, note))
    return "kept"


@tool(read_only=True)
def read_notes(member: str) -> str:
    """Read this member's latest notes."""
    with closing(database()) as notes:
        rows = notes.execute("SELECT note FROM notes WHERE member = ? ORDER BY rowid DESC LIMIT 20", (member,))
        return "\n".join(note for (note,) in rows) or "no notes yet"
