"""Steering, on a dataset whose keywords give the operator and a model that is built to read them."""

import json

import numpy as np
import pytest

from mathsim_utils import MathsimError, draw_splits, load_dataset, measure_steering, plot_steering
from mathsim_utils.evaluate.steering.cases import draw_cases
from mathsim_utils.evaluate.steering.scores import score_steering
from tests.support.jsonl import write_jsonl
from tests.support.mock_api import build_completion_response, serve_mock_api
from tests.support.notebooks import render_page_text

KEYWORDS = {"+": "gains", "-": "loses", "*": "repeats", "/": "divides"}
STORY_COUNT, STORY_LENGTH = 60, 6


@pytest.fixture(scope="module")
def keyword_path(tmp_path_factory):
    rng, rows = np.random.RandomState(0), []
    for story in range(STORY_COUNT):
        words = " ".join(f"word{story * STORY_LENGTH + index}" for index in range(STORY_LENGTH))
        for operator, keyword in KEYWORDS.items():
            right = rng.randint(10, 999)
            left = right * rng.randint(100, 999)
            answers = {"+": left + right, "-": left - right, "*": left * right, "/": left // right}
            text, equation = f"{words} {keyword} {left} and {right}", f"{left} {operator} {right}"
            rows.append({"text": text, "answer": answers[operator], "equation": equation})
    return write_jsonl(tmp_path_factory.mktemp("keywords") / "keywords.jsonl", rows)


@pytest.fixture(scope="module")
def keyword_split(keyword_path):
    return draw_splits(load_dataset(keyword_path, "equation=equation"), 1, test_size=80)[0]


@pytest.fixture(scope="module")
def planted_model(tmp_path_factory):
    """Dimensions 0 to 3 hold a keyword's operator, which the second of three blocks copies."""
    import tokenizers
    import torch
    import transformers

    story_words = [f"word{index}" for index in range(STORY_COUNT * STORY_LENGTH)]
    words = [*KEYWORDS, *KEYWORDS.values(), "unknown", "two", "red", "balls", *story_words]
    vocabulary = {word: index for index, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "unknown"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    config = transformers.LlamaConfig(
        vocab_size=len(words),
        hidden_size=128,
        intermediate_size=8,
        num_hidden_layers=3,
        num_attention_heads=1,
    )
    model = transformers.LlamaForCausalLM(config).requires_grad_(False)
    for name, parameter in model.named_parameters():
        parameter.fill_("norm" in name)
    torch.manual_seed(0)
    embeddings, attention = model.model.embed_tokens.weight, model.model.layers[1].self_attn
    embeddings[:, 8] = 100  # keeps every state's norm nearly constant
    embeddings[-len(story_words) :, 9:] = torch.randn(len(story_words), 119)
    embeddings[4:8, :4] = 3 * torch.eye(4)
    attention.v_proj.weight[:4, :4] = torch.eye(4)
    attention.o_proj.weight[4:8, :4] = torch.eye(4)
    model.lm_head.weight[:4, 4:8] = 10_000 * torch.eye(4)
    directory = tmp_path_factory.mktemp("planted")
    model.save_pretrained(directory)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(directory)
    return directory


@pytest.fixture(scope="module")
def planted_effects(planted_model, keyword_split):
    return measure_steering(planted_model, keyword_split, [1, 2], [0, 1], dtype="float32")


def test_measure_steering_finds_the_planted_direction_and_the_controls_do_not(planted_effects):
    result = score_steering(planted_effects)
    scores = {(s.method, s.metric): s.value for s in result.scores if s.experiment == "steering"}
    setting = result.metadata["steering_setting"]
    assert (setting["layer"], setting["strength"]) == (1, 1)
    assert (scores["none", "accuracy"], scores["none", "target_rate"]) == (1, 0)
    assert scores["class_means", "target_rate"] == scores["probe", "target_rate"] == 1
    assert max(scores[name, "target_rate"] for name in ("shuffled", "random", "story")) < 0.2
    assert scores["random_subspace", "accuracy"] == 1
    [loss] = [s for s in result.scores if s.method == "operator_subspace_minus_random_subspace"]
    assert loss.high < 0


def test_measure_steering_changes_nothing_at_strength_zero_or_after_the_copying_block(
    planted_effects,
):
    unedited = planted_effects.query("direction == 'none'").set_index("id")["log_odds"]
    inert = planted_effects.query("strength == 0 or layer == 2")
    assert len(inert) == 6 * len(unedited)
    assert list(inert["log_odds"]) == list(unedited[inert["id"]])


def test_plot_steering_draws_reading_beside_steering(planted_effects):
    reading, steering = plot_steering(planted_effects).axes
    assert list(reading.lines[0].get_xdata()) == [1, 2]
    curves = {line.get_label(): list(line.get_ydata()) for line in steering.lines}
    assert curves["class means, strength 1"] == [1, 0]
    assert curves["no intervention"] == [0, 0]


def test_draw_cases_keeps_each_story_on_one_side(keyword_split):
    training_cases, test_cases = draw_cases(keyword_split)
    training_stories, test_stories = (
        {case.prompt[1].split()[0] for case in cases} for cases in (training_cases, test_cases)
    )
    assert len(training_stories) > 20 and len(test_stories) > 20
    assert training_stories.isdisjoint(test_stories)
    assert {case.id for case in training_cases} <= {problem.id for problem in keyword_split.pool}
    assert all(case.target != case.operator for case in test_cases)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 0}, "count must be a positive integer, got 0"),
        ({"strengths": ["high"]}, "strengths must be numbers"),
        ({"layers": [3]}, "layers must be below 3"),
        ({"layers": []}, "layers must be below 3"),
    ],
)
def test_measure_steering_rejects_invalid_arguments(
    planted_model, keyword_split, arguments, message
):
    with pytest.raises(MathsimError, match=message):
        measure_steering(planted_model, keyword_split, **arguments)


@pytest.mark.slow
def test_steering_notebook_claims_only_for_a_model_that_writes_the_operator(
    planted_model, make_tiny_model, keyword_path, tmp_path
):
    parameters = {"dataset": str(keyword_path), "columns": "equation=equation", "test_size": 80}
    parameters |= {"out": str(tmp_path), "steer": 30, "dtype": "float32"}
    page = render_page_text("steering", parameters | {"model": str(planted_model)}, tmp_path)
    assert "which is above every control" in page
    [summary_path] = tmp_path.glob("*/*/*/summary.json")
    steering = json.loads(summary_path.read_bytes())["steering"]
    assert {"class_means", "probe", "shuffled", "random", "none"} <= steering.keys()
    assert steering["class_means"]["target_rate"][0] == 1
    assert steering["none"]["log_odds_shift"] == [0, 0, 0]

    random_model = {"model": str(make_tiny_model("llama")), "steer": 8, "layers": [1]}
    page = render_page_text("steering", parameters | random_model, tmp_path)
    assert "we make no claim" in page and "every control" not in page


@pytest.mark.slow
def test_steering_notebook_skips_a_server_a_replies_file_and_a_dataset_without_equations(
    planted_model, keyword_path, keyword_split, tmp_path
):
    def render(**parameters):
        defaults = {
            "steer": 5,
            "model": "m",
            "dataset": str(keyword_path),
            "columns": "equation=equation",
        }
        return render_page_text(
            "steering", defaults | {"out": str(tmp_path)} | parameters, tmp_path
        )

    with serve_mock_api(lambda body, key: build_completion_response("1")) as url:
        assert "needs that model's weights" in render(endpoint=url)
    replies = [{"id": problem.id, "response": "1"} for problem in keyword_split.dataset.problems]
    replies_path = write_jsonl(tmp_path / "replies.jsonl", replies)
    assert "needs that model's weights" in render(replies=str(replies_path))
    assert "has no equations" in render(model=str(planted_model), dataset="builtin", columns=None)
    assert "lower --test-size" in render(model=str(planted_model), test_size=232)
