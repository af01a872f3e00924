"""Identification of the served model, against mocks of self-hosted and hosted servers."""

import json
import time
from random import Random
from threading import Event

import pytest

from mathsim_utils import MathsimError
from mathsim_utils.backends.embedding import get_embedding_identity, get_embeddings
from mathsim_utils.backends.generation import get_replies
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.server.backend import ServerBackend
from mathsim_utils.core import cache
from tests.support.jsonl import write_jsonl
from tests.support.mock_api import (
    MockModelServer,
    build_completion_response,
    build_embeddings_response,
    is_fingerprint_request,
    serve_http,
)
from tests.support.runs import run_solving_phase
from tests.support.served_problems import (
    CORRECT_REPLY,
    WRONG_REPLY,
    request_replies,
    solve_problems,
)

pytestmark = pytest.mark.usefixtures("empty_cache")

NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


@pytest.fixture
def run_parameters(tmp_path):
    rows = [{"id": f"p{index}", "text": f"Problem {index}", "answer": 4} for index in range(3)]
    dataset_path = write_jsonl(tmp_path / "problems.jsonl", rows)
    return {"model": "m", "dataset": dataset_path, "out": tmp_path / "runs"}


@pytest.fixture
def verify_every_reply(monkeypatch):
    monkeypatch.setattr("mathsim_utils.backends.server.backend.VERIFY_INTERVAL_SECONDS", 0)


@pytest.mark.parametrize("owner", ["sglang", "unknown"])
@pytest.mark.parametrize("noise, rejected_fields", [(0, []), (0.05, []), (0, ["logprobs"])])
def test_identify_tolerates_noise_and_detects_new_weights(noise, rejected_fields, owner):
    server = MockModelServer(noise, owner, rejected_fields)
    with serve_http(server) as url:
        for server.weights in (0, 0, 1, 0, 2, 1, 1):
            assert request_replies(url)[0].text == f"Weights {server.weights}"
    assert len(server.requests) == 3


def test_identify_detects_new_weights_on_a_very_noisy_self_hosted_server():
    server = MockModelServer(noise=0.3)
    with serve_http(server) as url:
        for server.weights in (0, 0, 1, 0, 2, 1, 1):
            assert request_replies(url)[0].text == f"Weights {server.weights}"
    assert len(server.requests) == 3


def test_identify_sends_the_users_request_with_every_probe():
    server, options = MockModelServer(), {"lora_path": "mine", "max_tokens": 4000}
    with serve_http(server) as url:
        for server.weights in (0, 1, 0):
            assert request_replies(url, options=options)[0].text == f"Weights {server.weights}"
        identity = ServerBackend(url, "m", options=options).identity
        assert ServerBackend(url, "m").matches_identity(identity) is True
    assert len(server.requests) == 2
    assert all(body["lora_path"] == "mine" and body["max_tokens"] <= 16 for body in server.probes)


@pytest.mark.parametrize("get_identity", [lambda backend: backend.identity, get_embedding_identity])
def test_matches_identity_needs_no_cache(get_identity, tmp_path, monkeypatch):
    def match_identity(identity, model="m"):
        return ServerBackend(url, model).matches_identity(identity)

    server = MockModelServer(noise=0.05)
    with serve_http(server) as url:
        stored = json.loads(json.dumps(get_identity(ServerBackend(url, "m"))))
    monkeypatch.setenv("MATHSIM_CACHE", str(tmp_path / "another machine"))
    assert match_identity(stored) is None  # the server is down
    with serve_http(server) as url:
        assert match_identity(stored) is True
        assert match_identity(stored, "another") is None
        assert match_identity({"endpoint": url, "served_model": "m", "fingerprint": ""}) is None
        assert match_identity({"revision": "abc", "dtype": "float32"}) is None
        server.weights = 1
        assert match_identity(stored) is False
        server.rejected_fields = {"input", "messages"}  # it no longer serves that role
        assert match_identity(stored) is None


class MockVllm:
    """A server that reports its weights' path as `root`, and the current time as `created`."""

    def __init__(self, root):
        self.root, self.text, self.request_count = root, CORRECT_REPLY, 0

    def __call__(self, request):
        if request.command == "GET":
            card = {"id": "m", "root": self.root, "created": time.time_ns(), "owned_by": "vllm"}
            return 200, {"data": [card]}
        self.request_count += not is_fingerprint_request(request.body)
        if "input" in request.body:
            return build_embeddings_response(request.body, [1.0, float(self.text == CORRECT_REPLY)])
        return build_completion_response(self.text)


def test_identify_gives_swapped_weights_their_own_results(run_parameters, empty_cache, capsys):
    def get_results():
        vectors = get_embeddings(ServerBackend(url, "m"), ["x"]).get_default_vectors()
        run = run_solving_phase(run_parameters | {"endpoint": url})
        return set(solve_problems(url)), vectors[0, 1], run.directory

    server = MockVllm("/home/private/step-1")
    with serve_http(server) as url:
        first = get_results()
        server.root, server.text = "/home/private/step-2", WRONG_REPLY
        second = get_results()
        assert (first[:2], second[:2]) == (({"correct"}, 1), ({"wrong"}, 0))
        assert first[2] != second[2]
        server.root, server.text, server.request_count = "/home/private/step-1", CORRECT_REPLY, 0
        assert get_results() == first and server.request_count == 0
        assert "private" not in json.dumps(ServerBackend(url, "m").identity)
    assert b"private" not in (empty_cache / "cache.sqlite").read_bytes()
    assert get_results() == first  # the server is down
    assert "the model it last served" in capsys.readouterr().err


@pytest.mark.parametrize("new_root", ["step-1", "step-2"])
def test_generate_replies_caches_nothing_across_a_swap(new_root):
    server = MockVllm("step-1")

    def build_response(request):
        if request.command == "POST" and server.request_count == 1:
            server.root, server.text = new_root, WRONG_REPLY
        return server(request)

    with serve_http(build_response) as url:
        with pytest.raises(MathsimError, match="after 0 of 3 .*changed during the run"):
            solve_problems(url, concurrency=1)
        server.root, server.text, server.request_count = "step-1", CORRECT_REPLY, 2
        assert solve_problems(url) == ["correct"] * 3


def test_generate_replies_detects_another_model_after_the_server_was_down():
    server, is_loading = MockModelServer(), False
    with serve_http(lambda request: (503, {}) if is_loading else server(request)) as url:
        first_identity, is_loading = ServerBackend(url, "m").identity, True
        assert (backend := ServerBackend(url, "m")).identity == first_identity
        server.weights, is_loading = 1, False
        with pytest.raises(MathsimError, match="changed during the run"):
            get_replies(backend, [GenerationConfig().build_request("x")])


def test_generate_replies_yields_verified_replies_until_a_swap(verify_every_reply):
    server, swap_event = MockModelServer(), Event()

    def build_response(request):
        if request.body and not is_fingerprint_request(request.body) and server.requests:
            swap_event.wait(30)
        return server(request)

    with serve_http(build_response) as url:
        requests = [GenerationConfig().build_request(text) for text in "xy"]
        replies = ServerBackend(url, "m", concurrency=1).generate_replies(requests)
        assert next(replies)[1].text == "Weights 0"
        server.weights = 1
        swap_event.set()
        with pytest.raises(MathsimError, match="after 1 of 2 .*changed during the run"):
            next(replies)


class MockHostedApi:
    """An unchanged model, whose replies to the probes come from `build_probe_text`."""

    def __init__(self, build_probe_text):
        self.build_probe_text, self.extra_fields = build_probe_text, {}
        self.random, self.probe_count, self.paid_count = Random(0), 0, 0

    def __call__(self, request):
        if not request.body:
            return 404, {}
        if is_fingerprint_request(request.body):
            self.probe_count += 1
            status, completion = build_completion_response(self.build_probe_text(self), "length")
        else:
            self.paid_count += 1
            status, completion = build_completion_response(CORRECT_REPLY)
        return status, completion | self.extra_fields


def build_router():
    """Return an API that switches provider, and so its text, after every second paid reply."""
    server = MockHostedApi(lambda server: f"Provider {server.paid_count // 2}")
    server.extra_fields = {"provider": "Some provider"}
    return server


@pytest.mark.parametrize(
    "build_server",
    [
        build_router,
        lambda: MockHostedApi(lambda server: ""),
        lambda: MockHostedApi(lambda server: str(server.random.random())),
        lambda: MockHostedApi(lambda server: str(server.paid_count and server.random.random())),
    ],
    ids=["router", "hidden thinking", "always varies", "starts to vary during the run"],
)
def test_identify_falls_back_to_the_name_for_a_nondeterministic_api(
    build_server, run_parameters, verify_every_reply, tmp_path, monkeypatch
):
    server = build_server()
    with serve_http(server) as url:
        parameters = run_parameters | {"endpoint": url}
        directory = run_solving_phase(parameters).directory
        probe_count = server.probe_count
        assert solve_problems(url, count=6) == ["correct"] * 6
        assert run_solving_phase(parameters).directory == directory
        assert (server.probe_count, server.paid_count) == (probe_count, 6)
        monkeypatch.setenv("MATHSIM_CACHE", str(tmp_path / "another machine"))
        assert run_solving_phase(parameters).directory == directory
        assert server.paid_count == 6
        identity = ServerBackend(url, "m").identity
    with serve_http(server) as other_url:
        assert ServerBackend(other_url, "m").matches_identity(identity) is None


def test_generate_replies_never_discards_the_replies_of_a_hosted_api(
    mock_transport, verify_every_reply
):
    server = mock_transport.build_response = MockHostedApi(lambda server: f"{server.paid_count}")
    replies = request_replies("https://hosted.example/v1", "abc")
    assert [reply.text for reply in replies] == [CORRECT_REPLY] * 3 and server.paid_count == 3


def write_released_cache(url, options, probe_text):
    """Write the entries that commit 33006a6 caches for one reply, and return their identity."""
    address = {"endpoint": url, "served_model": "m"}
    sent = {"top_p": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0, "top_k": -1}
    sent |= {"min_p": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0}
    unconfirmed = ["min_p", "repeat_penalty", "repetition_penalty", "top_k"]
    sampling = {"sent": sent, "refused": [], "unconfirmed": unconfirmed}
    base_identity = address | {"fingerprint": "", "sampling": sampling}
    record = {"observed": [{"text": probe_text}] * 3, "tolerance": 0.1}
    identity = base_identity | {"behaviour": {"reply": record}}
    request = GenerationConfig(prompt="{problem}", options=options).build_request("x")
    cache.put_json(
        {
            cache.make_key("file", "served model", base_identity, "reply", 0): record,
            cache.make_key("file", "last served", address, "reply"): identity,
            cache.make_key("reply", identity, request.content): {"text": "Old", "finish": "stop"},
        }
    )
    return identity


@pytest.mark.parametrize("options", [{}, NO_THINKING])
@pytest.mark.parametrize("is_routed", [False, True])
def test_identify_recognises_a_released_cache_and_run(options, is_routed):
    def build_response(request):
        if not request.body:
            return 404, {}
        if is_routed:
            return 200, build_completion_response("Another provider")[1] | {"provider": "B"}
        return build_completion_response("So" if NO_THINKING.keys() & request.body else "Hmm")

    with serve_http(build_response) as url:
        identity = write_released_cache(url, options, "Hmm")
        for _ in range(2):
            assert request_replies(url, options=options)[0].text == "Old"
            assert ServerBackend(url, "m", options=options).matches_identity(identity) is True
