"""The parsing of chat completions, in the forms that servers and providers return."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mathsim_utils import MathsimError, grade, grade_replies, load_solver
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.server.completions import extract_continuation
from mathsim_utils.core import reasoning_markers
from mathsim_utils.core.problems import Reply
from mathsim_utils.evaluate.solving.prompts import FORCED_ANSWER_PREFIX, build_forced_answer_request
from tests.support.mock_api import build_completion_response, serve_mock_api
from tests.support.served_problems import (
    CORRECT_REPLY,
    build_problems,
    get_outcomes,
    request_replies,
    solve_problems,
)

MALFORMED_BODIES = [
    *(None, {}, "text", {"choices": []}, {"choices": [None]}),
    {"choices": [{"finish_reason": "stop"}]},
    *(build_completion_response(text)[1] for text in (None, "", 7, {"text": "1/2"}, ["1/2"], [])),
]


@pytest.mark.parametrize("body", MALFORMED_BODIES, ids=str)
def test_parse_reply_caches_nothing_from_a_malformed_response(body, empty_cache):
    responses = [build_completion_response("1/2"), (200, body)]
    with serve_mock_api(lambda body, key: responses.pop()) as url:
        with suppress(MathsimError):
            assert request_replies(url)[0].finish == "failed"
        assert request_replies(url)[0].text == "1/2"


@pytest.mark.parametrize(
    "response",
    [
        *(
            build_completion_response("First we", finish)
            for finish in ("max_tokens", "model_length", "MAX_TOKENS", "repetition")
        ),
        build_completion_response(None, "repetition", "Hm hm hm"),
    ],
)
def test_parse_reply_recognises_other_names_for_truncation(response, empty_cache):
    with serve_mock_api(lambda body, key: response) as url:
        assert solve_problems(url) == ["cut off"] * 3


def test_parse_reply_separates_the_thinking_in_mistral_content_parts(empty_cache):
    thoughts = [{"type": "text", "text": "Maybe "}, {"type": "text", "text": r"\boxed{5}"}]
    thinking = {"type": "thinking", "thinking": thoughts}
    responses = [
        build_completion_response([thinking], "length"),
        build_completion_response([thinking, {"type": "text", "text": CORRECT_REPLY}]),
    ]
    with serve_mock_api(lambda body, key: responses.pop()) as url:
        assert request_replies(url, ["complete", "truncated"], concurrency=1) == [
            Reply(CORRECT_REPLY, "stop", reasoning=r"Maybe \boxed{5}"),
            Reply("", "length", reasoning=r"Maybe \boxed{5}"),
        ]


def test_check_request_applied_stops_a_server_that_ignores_fields(empty_cache):
    response = build_completion_response(CORRECT_REPLY, reasoning="Hm", completion_tokens=900)
    with serve_mock_api(lambda body, key: response) as url:
        with pytest.raises(MathsimError, match="wrote 900 tokens where 50 were allowed"):
            solve_problems(url, request={"max_tokens": None, "max_completion_tokens": 50})
        with pytest.raises(MathsimError, match="ignores chat_template_kwargs"):
            solve_problems(url, request={"chat_template_kwargs": {"enable_thinking": False}})


def force_answers(build_continuation):
    def handle_request(body, key):
        last_message = body["messages"][-1]
        if last_message["role"] == "assistant":
            return build_continuation(last_message["content"])
        return build_completion_response(None, "length", "Two and two make")

    with serve_mock_api(handle_request) as url:
        solver = load_solver("m", endpoint=url, max_new_tokens=5)
        return get_outcomes(solver.force_answers(grade_replies(solver.solve(build_problems()))))


@pytest.mark.parametrize(
    "build_continuation",
    [
        lambda prefill: build_completion_response("4}."),
        lambda prefill: build_completion_response("\n4}."),
        lambda prefill: build_completion_response(None, "stop", "4}."),
        lambda prefill: build_completion_response(f"{prefill}4}}."),
        lambda prefill: build_completion_response(f"<think>\n\n</think>\n\n{prefill}4}}."),
        lambda prefill: build_completion_response(
            f"{FORCED_ANSWER_PREFIX.strip()}4}}.", "stop", "Two and two make"
        ),
        lambda prefill: build_completion_response(None, "stop", f"{prefill}4}}."),
    ],
)
def test_extract_continuation_reads_content_or_reasoning(build_continuation, empty_cache):
    assert force_answers(build_continuation) == ["correct"] * 3


@pytest.mark.parametrize(
    "response",
    [
        build_completion_response("To solve this problem, we add", "length"),
        build_completion_response("1. First add the two", "length"),
        build_completion_response(r"\boxed{4}"),
        build_completion_response(None, "length", "Okay, the user"),
        build_completion_response("", "length"),
    ],
)
def test_extract_continuation_rejects_a_new_reply(response, empty_cache):
    with pytest.raises(MathsimError, match="started a new reply"):
        force_answers(lambda prefill: response)


def build_prefill(truncated_text):
    request = GenerationConfig().build_request("x")
    return build_forced_answer_request(request, Reply(truncated_text, "length")).prefill


@pytest.mark.parametrize(
    "opener", [*reasoning_markers.CLOSERS, "analysis", "Thinking...\n", "<THINK>"]
)
def test_build_forced_answer_request_closes_every_kind_of_thinking(opener):
    """The grader reads an answer only outside the thinking, so it checks the closing marker."""
    thinking = rf"{opener}Maybe \boxed{{5}}, but"
    assert grade(thinking, 4, "length").outcome == "cut off"
    prefill = build_prefill(thinking)
    assert grade(prefill + "4}", 4, "stop").is_correct
    closed_text = prefill.removesuffix(FORCED_ANSWER_PREFIX) + " We have"
    assert build_prefill(closed_text) == closed_text + FORCED_ANSWER_PREFIX


@given(st.text("ab 1{}\n\\"), st.fractions(0, 99, max_denominator=99), st.booleans(), st.booleans())
def test_extract_continuation_is_invariant_to_echo_and_field(text, value, echoes, as_reasoning):
    prefill = build_prefill(text)
    continuation = rf"\frac{{{value.numerator}}}{{{value.denominator}}}}}."
    output = prefill + continuation if echoes else continuation
    reply = Reply("", "stop", None, output) if as_reasoning else Reply(output, "stop")
    assert extract_continuation(reply, prefill) == Reply(continuation, "stop")
