"""A language model as the judge of triplets."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pytest

from mathsim_utils import (
    Cosine,
    draw_triplets,
    judge_triplets,
    load_solver,
)
from mathsim_utils.backends.base import Backend
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.core.problems import Reply
from mathsim_utils.data.split import draw_split
from mathsim_utils.evaluate.retrieval.llm_judge import compute_log_odds
from mathsim_utils.evaluate.retrieval.scorers import score_recognition
from mathsim_utils.evaluate.solving.solver import Solver
from tests.support.mock_api import build_completion_response, serve_mock_api


@dataclass
class ScriptedBackend(Backend):
    generate: object  # maps the requests to their replies

    @property
    def identity(self):
        return {"script": self.generate.__qualname__}

    def generate_replies(self, requests):
        return enumerate(self.generate(requests))


def encode_labels(dataset):
    names = sorted({name for problem in dataset.problems for name in problem.archetype})
    return np.array([[name in p.archetype for name in names] for p in dataset.problems], float)


def read_choice(reply):
    return {1: "A", 0: None, -1: "B"}[np.sign(compute_log_odds(reply))]


def get_values(result):
    return {(s.experiment, s.method, s.metric): s.value for s in result.scores}


@pytest.fixture(scope="module")
def split(builtin):
    return draw_split(builtin, 3)


@pytest.mark.parametrize(
    ("text", "choice"),
    [
        ("Answer: A", "A"),
        ("**Answer:** B", "B"),
        ("**Final Answer**: Problem A.", "A"),
        ("### Answer\n\n(B)", "B"),
        ("The answer is $\\boxed{\\text{A}}$", "A"),
        ("\\[ \\boxed{\\textbf{Problem B}} \\]", "B"),
        ("Answer: A because both draw twice, unlike B.", "A"),
        ("Target: \\boxed{1/6}. A: Answer: 1/2. B: Answer: 0.3\nAnswer: B", "B"),
        ("Answer: A\nWait, A puts the ball back.\nAnswer: B", "B"),
        ("<think>Answer: A?</think>\nB", "B"),
        ("Both use dice.\n\n**A**", "A"),
        ("B.", "B"),
        ("Problem A and Problem B use the same method.", None),
        ("Neither A nor B requires the same steps.", None),
        ("Problem A does not need the same mathematics.", None),
        ("Answer: A and B", None),
        ("Answer: A bag holds 3 balls.", None),
        ("Answer: Bayes' rule", None),
        ("The answer is not A.", None),
        ("<think>Answer: A", None),
        ("", None),
    ],
)
def test_compute_log_odds_reads_the_final_letter(text, choice):
    assert read_choice(Reply(text, "stop")) == choice


def test_compute_log_odds_needs_a_marked_letter_in_a_cut_off_reply():
    assert read_choice(Reply("Answer: B\nThis is because", "length")) == "B"
    assert read_choice(Reply("The target is solved.\nProblem A", "length")) is None
    assert read_choice(Reply("", "length", reasoning="Answer: A")) is None


@pytest.mark.slow
def test_judge_triplets_scores_an_oracle_solver_in_both_positions(split):
    archetypes = {problem.text: problem.archetype for problem in split.dataset.problems}

    def generate(requests):
        for request in requests:
            assert (request.max_new_tokens, request.messages[0]["content"]) == (77, "Be brief.")
            question = request.messages[1]["content"]
            target, first, _ = re.findall(r"^(?:Target|[AB]): (.*)$", question, re.M)
            is_first = archetypes[first] == archetypes[target]
            yield Reply("Answer: A" if is_first else "Answer: B", "stop", 3)

    methods = {
        "asked": Solver(
            ScriptedBackend(generate), GenerationConfig(system="Be brief.", max_new_tokens=77)
        ),
        "model": Cosine(encode_labels(split.dataset) * 0 + 1),
    }
    result = score_recognition(judge_triplets(methods, draw_triplets(split, "shared words", 100)))
    values, letters = get_values(result), result.tables["triplet_replies"]["partner_letter"]
    assert values["recognition", "asked", "accuracy"] == 1
    assert values["recognition", "asked_easy", "accuracy"] == 1
    assert values["recognition", "asked", "chose_first"] == 0.5 == (letters == "A").mean()
    assert len(result.tables["triplets"]) == 100
    assert values["asked_minus", "model", "accuracy"] == 0.5
    assert list(result.tables["triplet_replies"]["response"]) == list("Answer: " + letters)


@pytest.mark.slow
def test_score_recognition_reports_position_bias_and_missing_answers(split):
    def generate(requests):
        yield from [Reply("Answer: A", "stop")] * 24 + [Reply("Well", "length")] * 8
        yield from [Reply("", "failed")] * (len(requests) - 32)

    methods = {
        "asked": Solver(ScriptedBackend(generate), GenerationConfig()),
        "probe": Cosine(encode_labels(split.dataset)),
    }
    judged = judge_triplets(methods, draw_triplets(split, "shared words", 20))
    judged.loc[judged.index[-4:], "correct"] = 0  # the probe is wrong only on failed requests
    result = score_recognition(judged)
    values, metadata = get_values(result), result.metadata["recognition"]
    assert (metadata["n"], metadata["unanswered"], metadata["unheard"]) == (16, 4, 4)
    assert [values["recognition", name, "accuracy"] for name in methods] == [0.5, 1]
    assert values["recognition", "asked", "chose_first"] == 1
    assert [values["by_position", letter, "accuracy"] for letter in "AB"] == [7 / 8, 1 / 8]


def test_judge_triplets_cancels_position_bias_with_logprobs(split, empty_cache):
    archetypes = {problem.text: problem.archetype for problem in split.dataset.problems}

    def generate(request, key):
        texts = re.findall(r"^(?:Target|[AB]): (.*)$", request["messages"][-1]["content"], re.M)
        status, body = build_completion_response("B")
        if request.get("logprobs") and texts:
            log_probability = -2 if archetypes[texts[0]] == archetypes[texts[1]] else -3
            top = [{"token": "B", "logprob": -0.1}, {"token": " A", "logprob": log_probability}]
            body["choices"][0]["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
        return status, body

    with serve_mock_api(generate) as url:
        solver = load_solver("served", endpoint=url, dataset="builtin")
        judged = judge_triplets({"asked": solver}, draw_triplets(split, "shared words", 4))
    assert list(judged["correct"]) == [1] * 8


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["qwen2", "gpt2"])
def test_generate_replies_gives_the_logprobs_of_a_forward_pass(make_tiny_model, architecture):
    import torch
    import transformers

    directory = make_tiny_model(architecture)
    solver = load_solver(directory, dataset="builtin", dtype="float32")
    texts = ["Which one?", "Which of the two red balls is drawn?"]
    replies = solver.generate_replies(
        [replace(solver.generation_config.build_request(t), choices=("A", "B")) for t in texts]
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    model = transformers.AutoModelForCausalLM.from_pretrained(directory)
    for text, reply in zip(texts, replies, strict=True):
        prompt = (request := solver.generation_config.build_request(text)).completion_prompt
        if tokenizer.chat_template:
            prompt = tokenizer.apply_chat_template(request.messages, tokenize=False) + "Answer:"
        with torch.no_grad():
            probabilities = model(torch.tensor([tokenizer.encode(prompt)])).logits[0, -1].softmax(0)
        for letter, log_probability in reply.log_probabilities.items():
            tokens = {tokenizer.encode(spelling)[-1] for spelling in (letter, f" {letter}")}
            assert log_probability == pytest.approx(
                probabilities[list(tokens)].sum().log().item(), abs=1e-3
            )
