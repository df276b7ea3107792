"""Serves all-MiniLM-L6-v2 as an OpenAI-compatible /v1/embeddings on loopback, and prints its base URL."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession  # type: ignore[import-untyped]
from tokenizers import Tokenizer, Truncation

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256

session = InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
settings = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
settings.padding = None
settings.truncation = Truncation(max_length=MOST_TOKENS)
tokenizer = settings.compile()


def embed(text: str) -> list[float]:
    """The mean of the tokens' vectors, at unit length. Texts go one at a time, so that none is padded."""
    ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = session.run(None, inputs)[0][0].mean(axis=0)
    return [float(value) for value in mean / np.linalg.norm(mean)]


class Embeddings(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if self.path != "/v1/embeddings":
            self.send_error(404)
            return
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        texts = [asked] if isinstance(asked, str) else asked
        data = [{"object": "embedding", "index": index, "embedding": embed(text)} for index, text in enumerate(texts)]
        body = json.dumps({"object": "list", "model": REPOSITORY, "data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Only errors are logged."""


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 0), Embeddings)
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()
