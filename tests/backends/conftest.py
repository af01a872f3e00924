"""Fixtures for the tests of the server backend."""

import json
from types import SimpleNamespace

import httpx2
import pytest

from mathsim_utils.backends.server import connection


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(connection, "MIN_BACKOFF_SECONDS", 0.001)


@pytest.fixture
def mock_transport(monkeypatch):
    """Replace the network with `build_response`, as for `serve_http`, so no host is contacted."""
    transport = SimpleNamespace(requests=[], build_response=None)

    def handle_request(self, request):
        transport.requests.append(request)
        body = json.loads(request.content or "null")
        view = SimpleNamespace(command=request.method, path=request.url.path, body=body)
        status, response_body, *headers = transport.build_response(view)
        return httpx2.Response(status, headers=headers, json=response_body)

    async def handle_async_request(self, request):
        return handle_request(self, request)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle_request)
    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", handle_async_request)
    return transport
