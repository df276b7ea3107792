"""Telegram, a model and a name server, on loopback. They only carry a conversation: tests/it has strict ones."""

import itertools
import json
import socket
import ssl
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, UDPServer
from typing import Any

from support import until

Json = dict[str, Any]

BOT_TOKEN = "123456:release-check-aaaaaaaaaaaaaaaaaaaaa"
MODEL_KEY = "sk-release-check"
MEMBER = {"id": 42, "first_name": "Ada"}


class World(ThreadingHTTPServer):
    """A Bot API with one member, and a model that repeats every #tag in its prompt."""

    def __init__(self, host: str = "127.0.0.1", tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        self.variables = {
            "TELEGRAM_BOT_TOKEN": BOT_TOKEN,
            "OPENAI_API_KEY": MODEL_KEY,
            "TELEGRAM_API_URL": url,
            "OPENAI_BASE_URL": f"{url}/v1",
        }
        self.webhook: Json = {}
        self.sent: list[str] = []
        self.updates: list[Json] = []
        self.numbers = itertools.count(1)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def update(self, text: str) -> Json:
        number = next(self.numbers)
        sender, chat = {"is_bot": False, **MEMBER}, {"type": "private", **MEMBER}
        message = {"message_id": number, "date": int(time.time()), "from": sender, "chat": chat, "text": text}
        return {"update_id": number, "message": message}

    def ask(self, tag: str) -> str:
        """Has the member say `tag`, for the bot to poll, and gives the reply."""
        self.updates.append(self.update(f"Remember {tag}"))
        return self.reply_to(tag)

    def reply_to(self, tag: str) -> str:
        return until(f"a reply to {tag}", lambda: next((text for text in self.sent if tag in text), None))

    def bot_call(self, method: str, params: Json) -> object:
        match method:
            case "getMe":
                return {"id": 123456, "is_bot": True, "first_name": "Connector", "username": "connector_bot"}
            case "getWebhookInfo":
                return {"url": self.webhook.get("url", ""), "pending_update_count": 0}
            case "setWebhook":
                self.webhook = params
            case "getUpdates":
                # An offset confirms what is before it, for good.
                while self.updates and self.updates[0]["update_id"] < (params.get("offset") or 0):
                    self.updates.pop(0)
                time.sleep(0.2)
                return list(self.updates)
            case "sendMessage":
                self.sent.append(params["text"])
                return {"message_id": next(self.numbers), "chat": {"type": "private", **MEMBER}}
        return True


class Handler(BaseHTTPRequestHandler):
    server: World

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        if self.path.startswith(f"/bot{BOT_TOKEN}/"):
            result = self.server.bot_call(self.path.rsplit("/", 1)[1], request)
            self.answer(json.dumps({"ok": True, "result": result}))
        elif self.headers.get("authorization") != f"Bearer {MODEL_KEY}":
            self.send_error(401)
        elif self.path == "/v1/models":
            self.answer(json.dumps({"data": [{"id": "echo"}]}))
        elif self.path == "/v1/chat/completions":
            self.complete(request)
        else:
            self.send_error(404)

    do_GET = do_POST

    def complete(self, request: Json) -> None:
        said = " ".join(str(message["content"]) for message in request["messages"] if message["role"] == "user")
        content = " ".join(["Noted", *(word for word in said.split() if word.startswith("#"))])
        frame = {"choices": [{"index": 0, "delta": {"content": content}, "finish_reason": "stop"}]}
        self.answer(f"data: {json.dumps(frame)}\n\ndata: [DONE]\n\n", "text/event-stream")

    def answer(self, body: str, kind: str = "application/json") -> None:
        try:
            self.send_response(200)
            self.send_header("content-type", kind)
            self.send_header("content-length", str(len(body.encode())))
            self.end_headers()
            self.wfile.write(body.encode())
        except (ConnectionError, ssl.SSLError):
            pass  # The bot was stopped during a poll.

    def log_message(self, format: str, *args: object) -> None:
        pass


class Names(UDPServer):
    """A name server on 127.0.0.1:53, to which every name is 127.0.0.1."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 53), NameHandler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class NameHandler(BaseRequestHandler):
    def handle(self) -> None:
        query, connection = self.request
        question = query[12 : query.index(0, 12) + 5]
        wants_ipv4 = question[-4:-2] == b"\0\1"
        header = query[:2] + struct.pack("!5H", 0x8180, 1, wants_ipv4, 0, 0)
        record = struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton("127.0.0.1")
        connection.sendto(header + question + (record if wants_ipv4 else b""), self.client_address)
