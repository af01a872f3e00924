"""Credentials, timeouts and retries, against mock servers on the loopback interface."""

import json
import socket
import time

import pytest

from mathsim_utils import MathsimError, hidden_states
from mathsim_utils.backends.server import connection
from mathsim_utils.core.problems import Dataset
from tests.support.mock_api import (
    API_KEY,
    MockModelServer,
    build_completion_response,
    build_embeddings_response,
    serve_http,
    serve_mock_api,
)
from tests.support.served_problems import (
    CORRECT_REPLY,
    build_problems,
    request_replies,
    solve_problems,
)

pytestmark = pytest.mark.usefixtures("empty_cache")

OPENAI_VARIABLES = {
    "OPENAI_API_KEY": "secret-key",
    "OPENAI_ORG_ID": "secret-organisation",
    "OPENAI_PROJECT_ID": "secret-project",
    "OPENAI_ADMIN_KEY": "secret-admin",
    "OPENAI_CUSTOM_HEADERS": "X-Team: secret-header",
}


@pytest.fixture
def openai_variables(monkeypatch):
    for name, value in OPENAI_VARIABLES.items():
        monkeypatch.setenv(name, value)


def serve_and_record_headers(headers):
    def build_response(request):
        headers.append(request.headers)
        if request.body and "input" in request.body:
            return build_embeddings_response(request.body, [1.0])
        return build_completion_response(CORRECT_REPLY)

    return serve_http(build_response)


def get_keys(headers):
    return {request_headers["Authorization"] for request_headers in headers}


def embed_problems(chat_url, embeddings_url, count=3):
    dataset = Dataset("problems", tuple(build_problems(count)))
    states = hidden_states("m", dataset, endpoint=chat_url, embeddings_endpoint=embeddings_url)
    return states.embeddings


def test_headers_send_each_server_only_its_own_key(openai_variables, monkeypatch):
    chat_headers, embeddings_headers = [], []
    monkeypatch.setenv("MATHSIM_API_KEY", "chat")
    with (
        serve_and_record_headers(chat_headers) as chat_url,
        serve_and_record_headers(embeddings_headers) as embeddings_url,
    ):
        solve_problems(chat_url)
        embed_problems(chat_url, embeddings_url)
        assert "secret" not in "".join(map(str, chat_headers + embeddings_headers))
        assert get_keys(embeddings_headers) == {"Bearer none"}
        embed_problems(chat_url, chat_url)
        assert get_keys(chat_headers) == {"Bearer chat"}
        monkeypatch.setenv("MATHSIM_EMBEDDINGS_API_KEY", "vectors")
        embed_problems(chat_url, embeddings_url, count=5)
        assert embeddings_headers[-1]["Authorization"] == "Bearer vectors"


@pytest.mark.parametrize(
    "url, is_openai",
    [
        ("https://api.openai.com/v1", True),
        ("https://API.openai.com:443/v1/", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://proxy.example/api.openai.com/v1", False),
    ],
)
def test_headers_send_openai_variables_only_to_openai(
    url, is_openai, openai_variables, mock_transport
):
    mock_transport.build_response = lambda request: build_completion_response(CORRECT_REPLY)
    request_replies(url)
    values = {value for request in mock_transport.requests for value in request.headers.values()}
    expected = {"Bearer secret-key", "secret-organisation", "secret-project"}
    assert {value for value in values if "secret" in value} == (expected if is_openai else set())


def test_post_follows_no_redirect_from_openai(openai_variables, mock_transport):
    mock_transport.build_response = lambda _: (307, {}, ("Location", "https://other.example/v1"))
    with pytest.raises(MathsimError, match="HTTP 307"):
        request_replies("https://api.openai.com/v1")
    assert {request.url.host for request in mock_transport.requests} == {"api.openai.com"}


def test_post_follows_a_redirect_to_another_server_without_the_key(monkeypatch):
    monkeypatch.setenv("MATHSIM_API_KEY", API_KEY)
    headers = []
    with (
        serve_and_record_headers(headers) as target_url,
        serve_http(lambda _: (307, {}, ("Location", target_url))) as url,
    ):
        assert solve_problems(url) == ["correct"] * 3
    assert get_keys(headers) == {None}


def test_post_names_the_key_variable_after_a_401():
    with serve_mock_api(lambda body, key: (401, {"error": "bad key"})) as url:
        with pytest.raises(MathsimError, match="MATHSIM_API_KEY, and OPENAI_API_KEY is sent only"):
            request_replies(url)
        with pytest.raises(MathsimError, match="MATHSIM_EMBEDDINGS_API_KEY"):
            embed_problems(url, url)


@pytest.fixture
def sleep_durations(monkeypatch):
    durations = []
    monkeypatch.setattr(connection, "MIN_BACKOFF_SECONDS", 0.5)
    monkeypatch.setattr(time, "sleep", durations.append)
    return durations


def test_post_waits_for_a_rate_limit_with_backoff(sleep_durations, capsys):
    responses = [build_completion_response("4"), (429, {}, ("Retry-After", "90"))] + [(429, {})] * 8
    with serve_mock_api(lambda body, key: responses.pop()) as url:
        assert request_replies(url)[0].text == "4"
    assert sleep_durations == [0.5, 1, 2, 4, 8, 16, 32, 60, 90]
    assert capsys.readouterr().err.count("rate-limiting") == 1


@pytest.mark.parametrize(
    "status, error, total_seconds",
    [(429, "slow down", 843.5), (429, "insufficient_quota", 0), (503, "", 3.5), (404, "", 0)],
)
def test_post_stops_retrying_a_persistent_error(status, error, total_seconds, sleep_durations):
    with (
        serve_mock_api(lambda body, key: (status, {"error": error})) as url,
        pytest.raises(MathsimError, match=f"HTTP {status}"),
    ):
        request_replies(url)
    assert sum(sleep_durations) == total_seconds


@pytest.mark.parametrize(
    "error_body",
    [
        {"error": {"code": 502, "message": "Provider returned error"}},
        {"error": {"code": 429, "message": "Rate-limited upstream"}},
        {"error": {"code": "server_error", "message": "Provider disconnected"}},
        {
            "choices": [
                {"finish_reason": "error", "error": {"code": 502, "message": "Disconnected"}}
            ]
        },
    ],
)
def test_post_retries_an_error_object_inside_a_200(error_body):
    responses = [build_completion_response("4"), (200, error_body), (200, error_body)]
    with serve_mock_api(lambda body, key: responses.pop()) as url:
        assert request_replies(url)[0].text == "4"


def test_post_fails_only_the_prompt_that_always_gets_an_error_object():
    def handle_request(body, key):
        if body["messages"][0]["content"] == "bad":
            return 200, {"error": {"code": 502, "message": "Provider returned error"}}
        return 200, build_completion_response("4")[1] | {"error": None}

    with serve_mock_api(handle_request) as url:
        failed, completed = request_replies(url, ["bad", "good"])
    assert (failed.finish, completed.text) == ("failed", "4") and "Provider returned" in failed.text


@pytest.mark.parametrize("statuses", [[429] * 5, [503]])
def test_get_retries_the_list_of_models(statuses):
    server, pending_statuses = MockModelServer(), list(statuses)

    def build_response(request):
        if request.command == "GET" and pending_statuses:
            return pending_statuses.pop(), {}
        return server(request)

    with serve_http(build_response) as url:
        assert request_replies(url)[0].text == "Weights 0"


def test_post_times_out_on_a_slowly_streamed_response(monkeypatch):
    monkeypatch.setattr(connection, "MAX_RETRIES", 0)

    def iter_chunks():
        for _ in range(30):
            time.sleep(0.1)
            yield b" "
        yield json.dumps(build_completion_response("4")[1]).encode()

    with (
        serve_mock_api(lambda body, key: (200, iter_chunks())) as url,
        pytest.raises(MathsimError, match="timed out after 1 s"),
    ):
        request_replies(url, timeout=1)


def test_get_times_out_on_a_server_that_never_responds():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(MathsimError, match="timed out"),
    ):
        request_replies(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", timeout=0.2)
