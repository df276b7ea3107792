"""What the release tests share. `.ci/release` runs them, with throwaway containers and a network of their own."""

import os
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# The binary, and what ships beside it.
FILES = Path(os.environ["RELEASE_FILES"])


def attempt(*command: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=150)


def run(*command: str | Path, stdin: str = "") -> str:
    result = attempt(*command, stdin=stdin)
    assert result.returncode == 0, f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout.strip()


def until(what: str, probe: Callable[[], T | None], seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.2)
    return found


def require_isolation() -> None:
    assert "TEST_PODMAN" in os.environ, "run this through .ci/release, so that it touches no real container"
    others = [name for _, name in socket.if_nameindex() if not name.startswith(("lo", "podman", "veth"))]
    assert not others, f"run this through .ci/release, so that no call can leave by {others}"


class Case(unittest.TestCase):
    def folder(self) -> Path:
        return Path(self.enterContext(tempfile.TemporaryDirectory()))
