"""A mock OpenAI-compatible server, for faults that a real server cannot be made to produce."""

import http.server
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from random import Random

from mathsim_utils.backends.server import fingerprint

API_KEY = "sk-test-0123456789"


@contextmanager
def serve_http(build_response):
    """Serve HTTP on a free local port, and yield the base URL.

    `build_response` takes the handler of a request, and returns a status, a body and any headers.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            length = int(self.headers["Content-Length"] or 0)
            self.body = json.loads(self.rfile.read(length) or "null")
            status, body, *headers = build_response(self)
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in [("Content-Type", "application/json"), *headers]:
                    self.send_header(name, value)
                self.end_headers()
                for part in body if isinstance(body, Iterator) else [json.dumps(body).encode()]:
                    self.wfile.write(part)

        do_POST = do_GET  # noqa: N815

        def log_message(self, *arguments):
            pass

    class Listener(http.server.ThreadingHTTPServer):
        request_queue_size = 64

    with Listener(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def is_fingerprint_request(body):
    """Return whether the request is one of those that fingerprint the served model."""
    texts = body.get("input") or [body["messages"][0]["content"]]
    return texts[0] in fingerprint.PROBE_TEXTS


def build_completion_response(text, finish="stop", reasoning=None, **usage):
    """Return the status and body of a chat completion with the content `text`."""
    message = {"role": "assistant", "content": text, "reasoning": reasoning}
    choice = {"index": 0, "finish_reason": finish, "message": message}
    return 200, {"choices": [choice], "usage": usage}


def build_embeddings_response(body, vector):
    """Return the status and body of a response that embeds every input as `vector`."""
    return 200, {
        "data": [{"index": index, "embedding": vector} for index in range(len(body["input"]))]
    }


def serve_mock_api(handle_request):
    """Return a context manager that serves the API and yields its base URL.

    `handle_request` maps a request's body and Authorization header to a status and a body.
    Fingerprint requests get a fixed response and do not reach it.
    """

    def build_response(request):
        if request.command == "GET":
            return 404, {}
        if is_fingerprint_request(request.body):
            return (
                build_embeddings_response(request.body, [1.0])
                if "input" in request.body
                else build_completion_response("Well")
            )
        return handle_request(request.body, request.headers["Authorization"])

    return serve_http(build_response)


class MockModelServer:
    """A `build_response` function for `serve_http`, whose outputs are seeded by `weights`.

    Like SGLang, it reports only the served name. `requests` has the bodies of the problems'
    requests, and `probes` those of the fingerprint requests.
    """

    def __init__(self, noise=0.0, owner="sglang", rejected_fields=()):
        self.weights, self.noise, self.owner = 0, noise, owner
        self.rejected_fields = set(rejected_fields)
        self.random, self.requests, self.probes = Random(0), [], []

    def _compute_values(self, text, count):
        exact = Random(f"{self.weights} {text}")
        return [exact.uniform(1, 9) + self.random.gauss(0, self.noise) for _ in range(count)]

    def __call__(self, request):
        if not (body := request.body):
            card = {"id": "m", "root": "m", "owned_by": self.owner}
            return (200, {"data": [card]}) if request.path == "/v1/models" else (404, {})
        if self.rejected_fields & set(body):
            return 400, {"error": "unknown field"}
        (self.probes if is_fingerprint_request(body) else self.requests).append(body)
        if "input" in body:
            rows = [
                {"index": index, "embedding": self._compute_values(text, 32)}
                for index, text in enumerate(body["input"])
            ]
            return 200, {"data": rows}
        status, completion = build_completion_response(f"Weights {self.weights}")
        if body.get("logprobs"):
            steps = [
                {"token": "a", "top_logprobs": [{"logprob": 0}, {"logprob": -margin}]}
                for margin in self._compute_values(body["messages"], 16)
            ]
            completion["choices"][0]["logprobs"] = {"content": steps}
        return status, completion
