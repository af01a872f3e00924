"""Solving with few-shot examples, and forcing an answer from a cut-off reply."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from mathsim_utils import MathsimError, grade_replies, load_dataset, load_solver, select_examples
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.core.problems import Problem
from mathsim_utils.core.settings import ARMS
from mathsim_utils.data.leakage import normalize_program
from mathsim_utils.data.split import draw_split
from mathsim_utils.evaluate.solving.prompts import FORCED_ANSWER_PREFIX, build_few_shot_request
from mathsim_utils.experiments.registry import PHASES
from mathsim_utils.report.numeric_tables import build_numeric_table
from mathsim_utils.retrieval.baselines import BM25
from mathsim_utils.runs.selection import label_runs, select_runs
from mathsim_utils.study.study import Study
from mathsim_utils.symbolic.shorthand import to_shorthand
from tests.support.jsonl import write_jsonl
from tests.support.mock_api import build_completion_response, serve_mock_api
from tests.support.models import SMALL_MODEL
from tests.support.notebooks import render_page_text


def run_examples_phase(parameters):
    render_page_text("examples", parameters, parameters["out"])
    return Study.from_parameters(parameters).run.summary["examples"]


@pytest.mark.real_model
def test_examples_phase_adds_an_arm_without_the_cache(small_dataset_path, tmp_path, monkeypatch):
    programs, prompts = (
        {p.text: to_shorthand(p.program) for p in load_dataset(small_dataset_path).problems},
        [],
    )

    def handle_request(request, key):
        prompts.append(text := request["messages"][-1]["content"])
        return build_completion_response(
            f"```\n{programs[text]}\n```" if len(prompts) > 4 else "No idea."
        )

    with serve_mock_api(handle_request) as url:
        parameters = {
            "model": "m",
            "endpoint": url,
            "dataset": small_dataset_path,
            "limit": 4,
            "examples": 1,
        }
        parameters["out"] = tmp_path
        first = run_examples_phase(parameters | {"arms": "bm25"})
        monkeypatch.setenv("MATHSIM_CACHE", str(tmp_path / "another machine"))
        both = run_examples_phase(parameters | {"arms": "bm25,word_probe"})
    [run] = select_runs(tmp_path)
    # Where both arms show the same example, the stored reply serves again.
    assert len(prompts) == run.get_table("example_replies")["request"].nunique() == 5
    assert both["arms"]["bm25"].items() >= first["arms"]["bm25"].items()
    assert [arm["invalid_program"][0] for arm in both["arms"].values()] == [1, 0.75]
    assert both["arms"]["bm25"]["minus_word_probe"][0] == -0.25


def test_build_few_shot_request_puts_the_best_example_last():
    best, other = (
        Problem("1", "A?", "4", (), solution="2 + 2\n#### 4"),
        Problem("2", "B?", "1/2", ()),
    )
    request = build_few_shot_request(
        GenerationConfig("{problem}", "Hi"), Problem("3", "C?", "0", ()), [best, other], False
    )
    examples_in_prompt = ["Hi", "B?", r"The answer is \boxed{1/2}.", "A?", best.solution, "C?"]
    assert [message["content"] for message in request.messages] == examples_in_prompt
    assert request.completion_prompt.endswith("#### 4\n\nQuestion: C?\nAnswer:")


def test_run_scores_all_arms_and_forced_answers_through_a_server(
    run_mathsim_in_process, small_dataset_path, tmp_path
):
    """It writes the right program only after an example of the problem's archetype."""
    dataset = load_dataset(small_dataset_path)
    by_text = {problem.text: problem for problem in dataset.problems}

    def handle_request(request, key):
        *previous_turns, last = (message["content"] for message in request["messages"])
        if last.endswith(FORCED_ANSWER_PREFIX):
            assert (
                last == f"<think>Hmm</think>{FORCED_ANSWER_PREFIX}" and request["max_tokens"] == 24
            )
            return build_completion_response(
                by_text[previous_turns[-1].splitlines()[-1]].answer + "}. Or 7."
            )
        if not previous_turns:
            return build_completion_response("<think>Hmm", "length")
        is_same_archetype = by_text[previous_turns[-2]].archetype == by_text[last].archetype
        return build_completion_response(
            to_shorthand(by_text[last].program) if is_same_archetype else "?"
        )

    archetypes = list(dataset.by_archetype)
    vectors = np.eye(len(archetypes))[
        [archetypes.index(problem.archetype) for problem in dataset.problems]
    ]
    np.savez(tmp_path / "v.npz", ids=[problem.id for problem in dataset.problems], vectors=vectors)
    with serve_mock_api(handle_request) as url:
        flags = [
            "--model=m",
            "--endpoint",
            url,
            "--embeddings",
            tmp_path / "v.npz",
            "--dataset",
            small_dataset_path,
        ]
        flags += ["--limit=8", "--examples=2", "--force-answer", "--phases=solving,examples"]
        process = run_mathsim_in_process("run", *flags, "--out", tmp_path, "--no-book")
    assert process.returncode == 0, process.stderr
    [run] = select_runs(tmp_path)
    assert (run.summary["accuracy"], run.summary["accuracy_forced"]) == (0, 1)
    assert list(build_numeric_table(label_runs([run]))["accuracy_forced"]) == [1]
    arms, table = run.summary["examples"]["arms"], run.get_table("examples")
    assert list(arms) == list(ARMS) and len(table) == len(run.get_table("example_replies")) == 8 * 8
    assert arms["none"]["accuracy"][0] == 0 and arms["oracle"]["minus_random"][0] > 0.5
    for name in ARMS[1:]:
        assert arms[name]["accuracy"] == arms[name]["same_archetype"]
        assert arms[name]["copying_answer"][0] == arms[name]["copying_program"][0] == 0

    by_id = {problem.id: problem for problem in dataset.problems}
    examples_in_prompt = [by_id[problem_id] for ids in table["examples"] for problem_id in ids]
    held_out = [by_id[problem_id] for problem_id in run.get_table("problems")["id"]]
    vectorize = TfidfVectorizer().fit(dataset.texts).transform
    assert len(examples_in_prompt) == 8 * 7 * 2
    assert (
        vectorize([p.text for p in examples_in_prompt]) @ vectorize([p.text for p in held_out]).T
    ).max() < 0.8
    assert {normalize_program(p.program) for p in examples_in_prompt}.isdisjoint(
        normalize_program(p.program) for p in held_out
    )


def test_select_examples_ranks_the_longest_quarter_last(small_dataset_path):
    split = draw_split(load_dataset(small_dataset_path), limit=20)
    lengths = {p: len(p.text) + len(to_shorthand(p.program, p.text)) for p in split.pool}
    limit = np.quantile(list(lengths.values()), 0.75)
    for selector in ("random", "oracle", BM25()):
        for examples in select_examples(selector, split, len(lengths)).by_problem.values():
            is_long = [lengths[example] > limit for example in examples]
            assert any(is_long) and is_long == sorted(is_long)


@pytest.mark.real_model
def test_solve_after_rejects_a_prompt_that_fills_the_context(make_tiny_model, tmp_path):
    rows = [{"text": f"What is w{n} plus v{n}?", "answer": n} for n in range(440)]
    parameters = {
        "model": make_tiny_model("llama"),
        "dataset": write_jsonl(tmp_path / "bare.jsonl", rows),
        "limit": 2,
    }
    parameters |= {"max_new_tokens": 3, "arms": "none,bm25,oracle", "out": tmp_path}
    record = run_examples_phase(parameters | {"examples": 1})
    assert record["n_graded"] == 2 and list(record["arms"]) == ["none", "bm25"]
    with pytest.raises(MathsimError, match="fewer than max_new_tokens=3 .*lower --examples"):
        run_examples_phase(parameters | {"examples": 30})
    assert "leaves only 65" in PHASES["examples"].get_skip_reason(
        Study.from_parameters(parameters | {"examples": 66}).inputs
    )


@pytest.mark.real_model
def test_force_answers_completes_a_real_models_reply(tmp_path):
    rows = [{"text": "What is 2 plus 2?", "answer": 4}]
    problems = load_dataset(write_jsonl(tmp_path / "d.jsonl", rows)).problems
    solver = load_solver(SMALL_MODEL, max_new_tokens=3)
    [truncated] = grade_replies(solver.solve(problems))
    [forced] = grade_replies(solver.force_answers([truncated]))
    assert truncated.grade.outcome == "cut off" and forced.grade.extracted
