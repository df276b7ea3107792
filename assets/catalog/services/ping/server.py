"""Serves the functions in tools.py over MCP (stateless Streamable HTTP), with no dependencies."""

import hmac
import inspect
import io
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
Function = Callable[..., str]

BODY_BYTES = 1 << 20
TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
TOOLS: dict[str, tuple[Function, Json]] = {}


def tool(*, read_only: bool = False) -> Callable[[Function], Function]:
    """Offers a function. Its first parameter, `member`, gets the caller's opaque id, and the model fills the rest."""

    def register(function: Function) -> Function:
        parameters = list(inspect.signature(function, eval_str=True).parameters.values())
        if not parameters or parameters.pop(0).name != "member":
            raise TypeError(f"{function.__name__}: make `member: str` its first parameter")
        for p in parameters:
            if p.annotation not in TYPES:
                raise TypeError(f"{function.__name__}: annotate `{p.name}` as str, int, float or bool")
        TOOLS[function.__name__] = (
            function,
            {
                "name": function.__name__,
                "description": inspect.getdoc(function) or "",
                "inputSchema": {
                    "type": "object",
                    "properties": {p.name: {"type": TYPES[p.annotation]} for p in parameters},
                    "required": [p.name for p in parameters if p.default is p.empty],
                },
                "annotations": {"readOnlyHint": read_only},
            },
        )
        return function

    return register


def call(params: Json) -> Json:
    """A failure is a result, which the model can read and act on."""
    try:
        function, _ = TOOLS[params["name"]]
        member = params.get("_meta", {}).get("appliance/member", "")
        text, failed = function(member, **params.get("arguments", {})), False
    except Exception as error:  # noqa: BLE001
        traceback.print_tb(error.__traceback__)
        text, failed = f"{type(error).__name__}: {error}", True
    return {"content": [{"type": "text", "text": str(text)}], "isError": failed}


def answer(request: Json) -> Json:
    match request.get("method"):
        case "initialize":
            about = {"name": "sidecar", "version": "1"}
            return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [definition for _, definition in TOOLS.values()]}}
        case "tools/call":
            return {"result": call(request.get("params", {}))}
    return {"error": {"code": -32601, "message": "method not found"}}


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_GET(self) -> None:
        self.reply(200 if self.path == "/health" else 405)

    def do_POST(self) -> None:
        # Any user of the machine can reach a loopback port.
        expected = f"Bearer {os.environ['HARNESSED_SVC_PASSWORD']}"
        try:
            body = self.rfile.read(min(max(int(self.headers.get("Content-Length", 0)), 0), BODY_BYTES))
            if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), expected.encode()):
                return self.reply(401)
            request = dict(json.loads(body))
        except (TypeError, ValueError):
            return self.reply(400)
        if "id" not in request:
            return self.reply(202)
        return self.reply(200, json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer(request)}))

    def reply(self, status: int, text: str = "") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Probes would otherwise fill the log."""


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    # Whole lines, at once. With `python3 -u` they come in parts, which Podman's `logs --tail` drops.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)

    # So that tools.py registers with this module, not with a second copy of it.
    sys.modules["server"] = sys.modules[__name__]
    import tools  # noqa: F401

    # As a container's first process, it gets no default handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    print(f"serving {', '.join(TOOLS)} on port 8080")
    Server(("0.0.0.0", 8080), Handler).serve_forever()
