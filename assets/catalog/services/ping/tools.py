"""The one tool of the ping service."""

from server import tool


@tool(read_only=True)
def ping(member: str) -> str:
    """Check that the sidecar is there."""
    return "pong"
