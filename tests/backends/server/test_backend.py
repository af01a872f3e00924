"""`ServerBackend` against mock servers, for faults that a real server cannot be made to produce."""

import json
import os
import time
from dataclasses import replace
from pathlib import Path

import pytest

from mathsim_utils import MathsimError, load_run
from mathsim_utils.backends.base import Request
from mathsim_utils.backends.embedding import get_embeddings
from mathsim_utils.backends.generation import get_replies
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.server.backend import ServerBackend
from mathsim_utils.core.problems import Problem
from tests.support.commands import run_mathsim
from tests.support.jsonl import write_jsonl
from tests.support.mock_api import (
    API_KEY,
    MockModelServer,
    build_completion_response,
    build_embeddings_response,
    is_fingerprint_request,
    serve_http,
    serve_mock_api,
)
from tests.support.runs import run_solving_phase
from tests.support.served_problems import CORRECT_REPLY, request_replies, solve_problems

OPENAI_TRUNCATION_ERROR = {
    "message": "Could not finish the message because max_tokens or model output limit was "
    "reached. Please try again with higher max_tokens.",
    "type": "invalid_request_error",
}


def test_generate_replies_limits_concurrency_and_retries_failures(empty_cache):
    requested_texts, active_texts, concurrency_levels = [], set(), []
    first_responses = {
        "0": (503, {}),
        "1": (400, {"error": "too long"}),
        "2": build_completion_response("1/", "abort"),
    }

    def handle_request(body, key):
        text = body["messages"][-1]["content"]
        assert body["temperature"] == 0 and body["max_tokens"] == 1024
        requested_texts.append(text)
        active_texts.add(text)
        concurrency_levels.append(len(active_texts))
        time.sleep(0.05)
        active_texts.remove(text)
        return first_responses.pop(text, build_completion_response(text))

    texts = [*map(str, range(10))]
    with serve_mock_api(handle_request) as url:
        finishes = [reply.finish for reply in request_replies(url, texts, concurrency=3)]
        assert finishes == ["stop", "failed", "failed"] + ["stop"] * 7
        assert [reply.text for reply in request_replies(url, texts, concurrency=3)] == texts
    assert len(requested_texts) == 13 and max(concurrency_levels) <= 3


def test_generate_replies_sends_each_sample_with_its_temperature_and_seed(empty_cache):
    settings = []

    def handle_request(body, key):
        settings.append((body["temperature"], body.get("seed")))
        return build_completion_response(CORRECT_REPLY)

    greedy = GenerationConfig().build_request("x")
    samples = [replace(greedy, temperature=0.7, seed=seed, sample=seed) for seed in range(2)]
    overridden = replace(samples[1], options={"temperature": 1})
    with serve_mock_api(handle_request) as url:
        get_replies(ServerBackend(url, "m"), [greedy, *samples, overridden])
    assert sorted(settings) == [(0, None), (0.7, 0), (0.7, 1), (1, 1)]


@pytest.mark.parametrize("owner", ["vllm", "sglang", "unknown"])
def test_generate_replies_sends_neutral_sampling_values_unless_overridden(owner, empty_cache):
    server, options = MockModelServer(owner=owner), {"top_p": 0.9, "min_p": None}
    with serve_http(server) as url:
        request_replies(url, options=options)
        sampling = ServerBackend(url, "m", options=options).identity["sampling"]
    [body] = server.requests
    expected = {"top_k": -1, "top_p": 0.9, "repetition_penalty": 1, "presence_penalty": 0}
    assert expected.items() <= body.items() and not {"min_p", "logprobs"} & set(body)
    assert not sampling["refused"] and bool(sampling["unconfirmed"]) == (owner == "unknown")
    assert sampling["sent"]["top_p"] == 1


def test_generate_replies_omits_and_records_rejected_sampling_fields(empty_cache):
    rejected = ["min_p", "repeat_penalty", "repetition_penalty", "top_k"]
    server = MockModelServer(owner="openai", rejected_fields=[*rejected, "generation_config"])
    with serve_http(server) as url:
        assert request_replies(url)[0].text == "Weights 0"
        assert ServerBackend(url, "m").identity["sampling"] == {
            "sent": {"top_p": 1, "presence_penalty": 0, "frequency_penalty": 0},
            "refused": rejected,
            "unconfirmed": [],
        }


@pytest.mark.parametrize("failure", [(500, {}), build_completion_response("", "content_filter")])
def test_generate_replies_continues_where_only_some_prompts_fail(failure, empty_cache):
    def handle_request(body, key):
        text = body["messages"][-1]["content"]
        is_failing = "Problem" in text and not text.endswith(" 0")
        return failure if is_failing else build_completion_response(CORRECT_REPLY)

    with serve_mock_api(handle_request) as url:
        for _ in range(2):  # the second run requests only the failed replies
            assert solve_problems(url, count=12) == ["correct"] + ["failed"] * 11


@pytest.mark.parametrize(
    "failure, message",
    [
        ((500, {}), "HTTP 500"),
        ((400, {"error": "Unsupported parameter: max_tokens"}), "max_tokens.*--request"),
        (build_completion_response([{"type": "audio"}]), "has no text"),
    ],
)
def test_generate_replies_stops_early_if_every_request_fails(failure, message, empty_cache):
    prompts = set()

    def handle_request(body, key):
        prompts.add(body["messages"][-1]["content"])
        return failure

    with (
        serve_mock_api(handle_request) as url,
        pytest.raises(MathsimError, match=f"failed after .* of 200 requests .*{message}"),
    ):
        solve_problems(url, count=200, concurrency=1)
    assert len(prompts) == 9  # eight problems, and the trivial prompt


def build_ollama_server(handle_chat, version="0.34.1"):
    routes = {
        "/v1/models": {"data": [{"id": "m:latest", "owned_by": "library"}]},
        "/api/version": {"version": version},
        "/api/tags": {"models": [{"name": "m:latest", "digest": "abc"}]},
    }

    def build_response(request):
        if request.body:
            return handle_chat(request.body)
        return (200, routes[request.path]) if version or "v1" in request.path else (404, {})

    return build_response


def test_generate_replies_counts_ollamas_repeat_limit_error_as_cut_off(empty_cache):
    looping_requests = []

    def handle_chat(body):
        if body["messages"][-1]["content"].endswith("Problem 0"):
            looping_requests.append(body)
            return 500, {"error": "prediction aborted, token repeat limit reached"}
        return 200, {"message": {"content": CORRECT_REPLY}, "done": True, "done_reason": "stop"}

    with serve_http(build_ollama_server(handle_chat)) as url:
        for _ in range(2):
            assert solve_problems(url, count=4) == ["cut off"] + ["correct"] * 3
    assert len(looping_requests) == 1  # it is neither retried nor requested again


@pytest.mark.parametrize("version", ["0.9.6", None])
def test_fetch_server_info_rejects_an_ollama_that_may_truncate(version, empty_cache):
    with (
        serve_http(build_ollama_server(None, version)) as url,
        pytest.raises(MathsimError, match="use version 0.13 or later"),
    ):
        request_replies(url)


def test_generate_replies_counts_openais_token_limit_error_as_cut_off(empty_cache):
    probe_budgets = set()

    def build_response(request):
        if not (body := request.body):
            return 404, {}
        if "max_tokens" in body:
            return 400, {"error": {"message": "Unsupported parameter: 'max_tokens'"}}
        if is_fingerprint_request(body):
            probe_budgets.add(body["max_completion_tokens"])
        elif not body["messages"][-1]["content"].endswith("Problem 0"):
            return build_completion_response(CORRECT_REPLY)
        return 400, {"error": OPENAI_TRUNCATION_ERROR}

    with serve_http(build_response) as url:
        fields = {"max_tokens": None, "max_completion_tokens": 2000}
        assert solve_problems(url, count=4, request=fields) == ["cut off"] + ["correct"] * 3
    assert probe_budgets == {16}


@pytest.mark.parametrize("context_length, is_truncated", [(500, True), (2000, True), (4000, False)])
def test_generate_replies_detects_dropped_messages(context_length, is_truncated, empty_cache):
    def handle_request(body, key):
        lengths = [2 * len(message["content"].split()) for message in body["messages"]]
        while sum(lengths) > context_length:
            lengths.pop(0)
        return build_completion_response(CORRECT_REPLY, prompt_tokens=sum(lengths))

    example = [{"role": "user", "content": "word " * 215}, {"role": "assistant", "content": "4"}]
    request = Request([*example * 5, {"role": "user", "content": "Problem"}], 8)
    with serve_mock_api(handle_request) as url:
        if is_truncated:
            with pytest.raises(MathsimError, match="drops part of a long prompt"):
                get_replies(ServerBackend(url, "m"), [request])
        else:
            assert get_replies(ServerBackend(url, "m"), [request])[0].text == CORRECT_REPLY


def test_embed_texts_names_a_rejected_text_and_saves_the_others(empty_cache, capsys):
    texts = [Problem(f"p{n}", "x" * n, "1", ()).as_text() for n in range(1, 41)]
    max_length = 39

    def handle_request(body, key):
        if max(map(len, body["input"])) > max_length:
            return 400, {"error": "input is too large"}
        rows = [{"index": i, "embedding": [len(text)]} for i, text in enumerate(body["input"])]
        return 200, {"data": rows}

    with serve_mock_api(handle_request) as url:
        with pytest.raises(MathsimError, match=r"refuses to embed p40 \(.*too large"):
            get_embeddings(ServerBackend(url, "m"), texts)
        max_length = 40
        vectors = get_embeddings(ServerBackend(url, "m"), texts).get_default_vectors()
    assert vectors.ravel().tolist() == [*range(1, 41)]
    assert "39 stored, 1 to compute" in capsys.readouterr().err


def test_embed_texts_reads_a_missing_index_as_zero(empty_cache):
    def handle_request(body, key):
        rows = [{"index": i, "embedding": [len(text)]} for i, text in enumerate(body["input"])]
        del rows[0]["index"]  # as Gemini omits it
        return 200, {"data": rows[::-1]}

    with serve_mock_api(handle_request) as url:
        embeddings = get_embeddings(ServerBackend(url, "m"), ["a", "bb", "ccc"])
    assert embeddings.get_default_vectors().tolist() == [[1], [2], [3]]


def test_embed_texts_detects_a_truncated_text(empty_cache):
    with (
        serve_mock_api(lambda body, key: build_embeddings_response(body, [1.0, 2.0])) as url,
        pytest.raises(MathsimError, match="only the start of 'word"),
    ):
        get_embeddings(ServerBackend(url, "m"), ["word " * 200])


def test_run_stores_the_reasoning_and_request_of_a_reasoning_model(tmp_path):
    """The model rejects two default fields, and its reasoning has the answer whatever it replies."""
    rows = [{"id": n, "text": str(n), "answer": n, "archetype": "a"} for n in range(1, 14)]

    def handle_request(body, key):
        if rejected := {"max_tokens", "temperature"} & set(body):
            return 400, {"error": {"message": f"Unsupported parameter: {min(rejected)}"}}
        assert body["max_completion_tokens"] == 50
        number = int(body["messages"][-1]["content"].split()[-1])
        answer = rf"\boxed{{{number}}}"
        endings = [(None, "length"), (answer, "eos"), (r"\boxed{0}", "stop"), (None, "stop")]
        status, completion = build_completion_response(*endings[number % 4])
        completion["choices"][0]["message"][("reasoning", "reasoning_content")[number % 2]] = answer
        return status, completion

    fields = {"max_tokens": None, "temperature": None, "max_completion_tokens": 50}
    dataset_path = write_jsonl(tmp_path / "problems.jsonl", rows)
    with serve_mock_api(handle_request) as url:
        parameters = {"model": "r1", "endpoint": url, "dataset": dataset_path, "out": tmp_path}
        run_solving_phase(parameters | {"request": json.dumps(fields)})
    table = load_run(tmp_path)
    numbers, summary = [*map(int, table.index)], table.attrs["summary"]
    outcomes = ("cut off", "correct", "wrong", "no answer")
    assert list(table["outcome"]) == [outcomes[number % 4] for number in numbers]
    assert list(table["reasoning"]) == [rf"\boxed{{{number}}}" for number in numbers]
    assert summary["n_graded"] == 12 and summary["provenance"]["settings"]["decoding"] is None
    prompt = summary["provenance"]["prompt"]
    assert (prompt["options"], prompt["max_new_tokens"]) == (fields, 50)


@pytest.mark.kernel
def test_run_sends_the_key_and_stores_it_nowhere(small_dataset_path, tmp_path):
    def handle_request(body, key):
        assert key == f"Bearer {API_KEY}"
        if "input" in body:
            rows = [
                {"index": index, "embedding": [len(text), 100.0]}
                for index, text in enumerate(body["input"])
            ]
            return 200, {"data": rows[::-1]}
        if len(body["messages"][-1]["content"]) % 3 == 0:
            return 400, {"error": f"refused for {key}"}
        return build_completion_response(f"For {key} the answer is 1/2.")

    with serve_mock_api(handle_request) as url:
        flags = ["--model", "served", "--endpoint", url, "--embeddings-endpoint", url]
        flags += ["--dataset", small_dataset_path, "--phases", "solving,retrieval"]
        flags += ["--out", tmp_path, "--no-book", "--json"]
        process = run_mathsim("run", *flags, MATHSIM_API_KEY=API_KEY)
    [summary] = json.loads(process.stdout)
    failed_count = summary["solving"]["outcomes"]["failed"]
    assert summary["accuracy"] == summary["baselines"]["always_half"]
    assert summary["recall_at_10"] > 0
    assert failed_count > 0 and summary["n_graded"] == 375 - failed_count
    assert "refused for Bearer [key]" in process.stderr
    assert API_KEY not in process.stdout + process.stderr
    paths = [*tmp_path.rglob("*"), *Path(os.environ["MATHSIM_CACHE"]).rglob("*")]
    assert not [path for path in paths if path.is_file() and API_KEY.encode() in path.read_bytes()]
