"""Token budgets and log-probabilities in `get_replies`, against a mock server."""

import pytest

from mathsim_utils import load_solver
from mathsim_utils.backends.base import Request
from mathsim_utils.backends.generation import get_replies
from mathsim_utils.backends.server.backend import ServerBackend
from tests.support.mock_api import build_completion_response, serve_http, serve_mock_api
from tests.support.served_problems import CORRECT_REPLY, solve_problems

pytestmark = pytest.mark.usefixtures("empty_cache")

CHOICE_REQUEST = Request([{"role": "user", "content": "A or B?"}], 8, choices=("A", "B"))


@pytest.mark.parametrize("text, reasoning", [(None, "Hmm"), ("<think>Hmm", None), ("", None)])
def test_get_replies_raises_only_the_default_budget_of_a_thinking_model(text, reasoning, capsys):
    def handle_request(body, key):
        if body["max_tokens"] < 3000:
            return build_completion_response(text, "length", reasoning)
        return build_completion_response(CORRECT_REPLY, "stop", "Hmm")

    with serve_mock_api(handle_request) as url:
        assert solve_problems(url) == ["correct"] * 3
        assert solve_problems(url, max_new_tokens=1024) == ["cut off"] * 3
        default, explicit = (load_solver("m", endpoint=url, max_new_tokens=n) for n in (None, 1024))
        assert default.backend.identity != explicit.backend.identity
    assert "spends its budget of 1024 tokens on thinking" in capsys.readouterr().err


def test_get_replies_keeps_the_first_replies_if_the_larger_budget_is_rejected():
    def handle_request(body, key):
        if body["max_tokens"] > 1024:
            return 400, {"error": "the context is 2048 tokens"}
        return build_completion_response("<think>Hmm", "length")

    with serve_mock_api(handle_request) as url:
        assert solve_problems(url, count=12) == ["cut off"] * 12


def test_get_replies_keeps_the_budget_without_thinking_and_reports_a_full_context(capsys):
    budgets = set()

    def handle_request(body, key):
        budgets.add(body["max_tokens"])
        text = "<think>\n\n</think>First we"
        return build_completion_response(text, "length", completion_tokens=300)

    with serve_mock_api(handle_request) as url:
        solve_problems(url)
    assert budgets == {1024}
    assert "3 of 3 replies are cut off after about 300 tokens" in capsys.readouterr().err


@pytest.mark.parametrize(
    "status, message",
    [
        (403, "You are not allowed to request logprobs from this model"),
        (400, "Logprobs is not enabled for models/gemini-2.5-flash"),
        (422, "Extra inputs are not permitted"),
    ],
)
def test_get_replies_omits_logprobs_where_the_server_rejects_them(status, message):
    def build_response(request):
        if not request.body:
            return 404, {}
        if {"logprobs", "top_logprobs"} & request.body.keys():
            return status, {"error": {"message": message}}
        return build_completion_response("B")

    with serve_http(build_response) as url:
        [reply] = get_replies(ServerBackend(url, "m"), [CHOICE_REQUEST])
    assert (reply.text, reply.log_probabilities) == ("B", None)
    assert get_replies(ServerBackend(url, "m"), [CHOICE_REQUEST]) == [reply]  # the server is down


@pytest.mark.parametrize("limit", [20, 5, 2])
def test_get_replies_requests_as_many_logprobs_as_the_server_allows(limit):
    counts = []

    def build_response(request):
        if not request.body:
            return 404, {}
        counts.append(request.body.get("top_logprobs", 0))
        if counts[-1] > limit:
            return 400, {"error": "invalid value"}
        status, completion = build_completion_response("B")
        candidates = [{"token": "B", "logprob": -0.25}, {"token": "A", "logprob": -2.0}]
        completion["choices"][0]["logprobs"] = {
            "content": [{"token": "B", "top_logprobs": candidates}]
        }
        return status, completion

    with serve_http(build_response) as url:
        [reply] = get_replies(ServerBackend(url, "m"), [CHOICE_REQUEST])
    assert reply.log_probabilities == {"A": -2.0, "B": -0.25} and limit in counts
