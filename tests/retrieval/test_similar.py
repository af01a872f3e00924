"""`similar` and its command."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from mathsim_utils import MathsimError, load_dataset, similar
from mathsim_utils.backends.local.bundled_retriever import find_model
from mathsim_utils.backends.local.sentence_encoder import SentenceEncoder
from mathsim_utils.cli import main
from mathsim_utils.core.settings import RETRIEVER, SENTENCE_MODEL
from mathsim_utils.data.datasets import load_generated_problems, read_queries
from mathsim_utils.retrieval import bank_search, probe_search
from mathsim_utils.retrieval.search_methods import WORDING_THRESHOLD
from mathsim_utils.retrieval.similar import search_bank
from tests.support.jsonl import write_jsonl

DICE = "Two dice are rolled. What is the probability that the sum of the numbers is greater than 9?"
PROBABILITY = [
    "Three balls are drawn without replacement from 4 red and 5 blue. How likely are exactly two red?",
    "Three dice are thrown. Find the probability that the total of the numbers is 11.",
    "A coin is tossed five times. Find the probability of at least three heads.",
]
MATHEMATICS = [
    "Find the area of a trapezoid whose parallel sides are 6 and 10 and whose height is 4.",
    "What is the largest prime factor of 1001?",
    "Solve x^2 - 7x + 12 = 0.",
    "Differentiate e^x cos x.",
    "A cylinder has radius 2 and height 9. What is its volume?",
]
NON_PROBLEMS = ["The train leaves at noon.", "Two dice are rolled.", "Worksheet 4"]
BANK = NON_PROBLEMS + MATHEMATICS + PROBABILITY
ORIGINAL = "Ana buys 4 boxes of 6 eggs and breaks 5. How many eggs are left?"
REPHRASING = "Ana purchases four boxes, each with six eggs, and five break. How many eggs remain?"
OTHER_NUMBERS = "Ana buys 7 boxes of 12 eggs and breaks 3. How many eggs are left?"


@pytest.fixture
def few_generated_problems(monkeypatch):
    """Train the probe for a bank without labels on 200 problems, to keep the tests quick."""
    monkeypatch.setattr(
        probe_search, "load_generated_problems", lambda: load_generated_problems(200)
    )


@pytest.fixture(scope="module")
def wording_bank(tmp_path_factory):
    path = tmp_path_factory.mktemp("bank") / "training.txt"
    path.write_text("\n".join([OTHER_NUMBERS, ORIGINAL, *BANK]))
    return path


@pytest.fixture(scope="module")
def mixed_bank(tmp_path_factory):
    path = tmp_path_factory.mktemp("bank") / "bank.txt"
    path.write_text("\n".join(BANK))
    return path


@pytest.fixture(scope="module")
def labelled_rows(builtin):
    """Two classes of 15 problems each."""
    rows = []
    for label, required, excluded in (("sum", "aggcmp", "atmost"), ("count", "atmost", "aggcmp")):
        problems = [
            p for p in builtin.problems if required in p.archetype and excluded not in p.archetype
        ]
        rows += [{"text": p.text, "archetype": label} for p in problems[:60:4]]
    return rows


@pytest.mark.real_model
def test_similar_trains_a_probe_on_the_banks_labels(labelled_rows, tmp_path, capsys):
    path = write_jsonl(tmp_path / "two.jsonl", labelled_rows)
    matches = similar(DICE, path, k=3, model=SENTENCE_MODEL)
    assert [(match.archetype, match.shared) for match in matches] == [(("sum",), ("sum",))] * 3
    (tmp_path / "queries.txt").write_text(f"\ufeff{DICE}\r\n\r\n{DICE}\r\n")
    flags = ["--dataset", str(path), "--model", SENTENCE_MODEL, "-k", "3", "--json"]
    assert main(["similar", "--file", str(tmp_path / "queries.txt"), *flags]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    ids = [match.id for match in matches]
    assert [[match["id"] for match in line] for line in lines] == [ids, ids]


@pytest.mark.real_model
def test_similar_uses_the_labels_of_a_partly_labelled_bank(labelled_rows, tmp_path, capsys):
    blank = [{"text": text, "archetype": ""} for text in (NON_PROBLEMS[0], PROBABILITY[1])]
    path = write_jsonl(tmp_path / "gaps.jsonl", blank + labelled_rows)
    matches = similar(DICE, path, k=99, model=SENTENCE_MODEL)
    assert matches[0].shared == ("sum",)
    assert "30 of the 32 problems of gaps have a label" in capsys.readouterr().err
    unlabelled = {match.text: match for match in matches if not match.archetype}
    assert unlabelled[PROBABILITY[1]].score > 0.5
    sum_scores = [match.score for match in matches if match.archetype == ("sum",)]
    assert unlabelled[NON_PROBLEMS[0]].score < min(sum_scores)


@pytest.mark.real_model
def test_similar_reports_no_shared_labels_for_equations(tmp_path):
    rows = [
        {"text": f"Ana has {n} eggs and {verb} 2. How many has she now?", "sum": f"{n} {sign} 2"}
        for n in range(3, 9)
        for verb, sign in (("buys", "+"), ("breaks", "-"))
    ]
    path = write_jsonl(tmp_path / "sums.jsonl", rows)
    matches = similar(rows[0]["text"], path, model=SENTENCE_MODEL, columns="equation=sum")
    assert {(match.method, match.shared, match.in_words) for match in matches} == {
        ("probe", (), "")
    }


@pytest.mark.real_model
def test_similar_rejects_a_bank_of_one_archetype(tmp_path):
    path = write_jsonl(tmp_path / "one.jsonl", [{"text": t, "archetype": "a"} for t in PROBABILITY])
    with pytest.raises(MathsimError, match="one archetype"):
        similar(DICE, path, model=SENTENCE_MODEL)


@pytest.mark.real_model
def test_probe_search_predicts_predicates_only_for_probability(mixed_bank, few_generated_problems):
    bank = load_dataset(mixed_bank, texts_only=True)
    search = probe_search.ProbeSearch(bank, find_model(SENTENCE_MODEL), uses_bank_labels=False)
    [scores] = search.compute_scores([DICE], np.zeros((1, len(BANK)), np.float32))
    assert scores[-3:].argmax() == 1
    descriptions = [search.find_shared_labels(DICE, index)[1] for index in range(len(BANK))]
    assert "their total" in descriptions[-2] and not any(descriptions[:-3])
    assert search.find_shared_labels(NON_PROBLEMS[1], len(BANK) - 2) == ((), "")


@pytest.mark.real_model
def test_similar_probes_a_language_model_for_a_bank_without_labels(
    mixed_bank, make_tiny_model, few_generated_problems
):
    matches = similar(PROBABILITY[2], mixed_bank, k=99, model=make_tiny_model("llama"))
    assert (matches[0].text, matches[0].score, matches[0].method) == (PROBABILITY[2], 1, "probe")
    assert sorted(match.text for match in matches) == sorted(BANK)


@pytest.mark.real_model
def test_similar_ranks_a_copy_first_despite_its_label(labelled_rows, tmp_path):
    path = write_jsonl(
        tmp_path / "wrong.jsonl", [*labelled_rows, {"text": DICE, "archetype": "count"}]
    )
    query = DICE.upper().replace(" ", "  ")
    first, second = similar(query, path, k=2, model=SENTENCE_MODEL)
    assert (first.text, first.score) == (DICE, 1) and second.score < 1


@pytest.mark.real_model
def test_similar_ranks_by_the_cosine_of_a_general_embedder(mixed_bank):
    from sentence_transformers import SentenceTransformer

    query = "A sphere has a diameter of 12. Find its volume."
    vectors = SentenceTransformer(SENTENCE_MODEL).encode([query, *BANK])
    cosines = vectors[1:] @ vectors[0]
    matches = similar(query, mixed_bank, k=3, model=SENTENCE_MODEL)
    assert [match.text for match in matches] == [BANK[index] for index in np.argsort(-cosines)[:3]]
    assert matches[0].score == pytest.approx(cosines.max(), abs=1e-4)
    assert {(m.method, m.on_topic, m.in_words) for m in matches} == {("cosine", True, "")}


@pytest.mark.real_model
def test_similar_treats_bank_problems_as_on_topic(mixed_bank):
    for text in BANK:
        assert similar(text, mixed_bank, k=1, model=SENTENCE_MODEL)[0].on_topic


@pytest.mark.real_model
def test_similar_flags_an_off_topic_query(mixed_bank, capsys):
    query = "Which is the longest river in South America?"
    assert main(["similar", query, "--dataset", str(mixed_bank), "--model", SENTENCE_MODEL]) == 0
    printed = capsys.readouterr().out
    assert "does not read as a problem" in printed and "shares" not in printed
    assert max(match.score for match in similar(query, mixed_bank, model=SENTENCE_MODEL)) < 0.3


@pytest.mark.real_model
def test_similar_command_has_a_default_model(mixed_bank, capsys):
    assert main(["similar", "Solve x^2 + x = 6.", "--dataset", str(mixed_bank), "-k", "1"]) == 0
    assert MATHEMATICS[2] in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.real_model
@pytest.mark.parametrize("query", [DICE, "A sphere has a diameter of 12. Find its volume."])
def test_similar_ranks_the_whole_bank_by_the_mean_of_two_cosines(mixed_bank, query):
    scores = {match.text: match.score for match in similar(query, mixed_bank, k=99)}
    encoders = (
        SentenceEncoder(find_model(RETRIEVER), "auto"),
        SentenceEncoder.from_name(SENTENCE_MODEL),
    )
    cosines = [encoder.encode(BANK) @ encoder.encode([query])[0] for encoder in encoders]
    assert [scores[text] for text in BANK] == pytest.approx(np.mean(cosines, 0).clip(0), abs=1e-5)
    assert list(scores.values()) == sorted(scores.values(), reverse=True)


@pytest.mark.real_model
@pytest.mark.parametrize("is_labelled", [False, True])
def test_similar_repeats_a_query_without_importing_torch(
    is_labelled, mixed_bank, labelled_rows, tmp_path, capsys
):
    command = ["similar", DICE, "--json", f"--dataset={mixed_bank}"]
    if is_labelled:
        path = write_jsonl(tmp_path / "two.jsonl", labelled_rows)
        command[-1:] = f"--dataset={path}", f"--model={SENTENCE_MODEL}"
    assert main(command) == 0
    program = (
        "import sys\n"
        "from mathsim_utils.cli import main\n"
        "assert main(sys.argv[1:]) == 0 and 'torch' not in sys.modules"
    )
    output = subprocess.check_output([sys.executable, "-c", program, *command])
    [expected], [actual] = (
        map(json.loads, text.splitlines()) for text in (capsys.readouterr().out, output)
    )
    assert [match["id"] for match in actual] == [match["id"] for match in expected]


@pytest.mark.real_model
def test_similar_by_wording_finds_a_rephrasing_by_its_numbers(wording_bank):
    [match] = similar(REPHRASING, wording_bank, by="wording")
    assert (match.text, match.method) == (ORIGINAL, "wording")
    assert similar(DICE, wording_bank, by="wording") == []
    assert len(similar(DICE, wording_bank, k=4, by="wording", min_score=0)) == 4


@pytest.mark.real_model
def test_similar_command_counts_the_queries_with_matching_wording(wording_bank, tmp_path, capsys):
    (path := tmp_path / "test.txt").write_text("\n".join([DICE, REPHRASING, NON_PROBLEMS[0]]))
    assert (
        main(["similar", f"--file={path}", f"--dataset={wording_bank}", "--by=wording", "--json"])
        == 0
    )
    output = capsys.readouterr()
    texts = [[match["text"] for match in json.loads(line)] for line in output.out.splitlines()]
    assert texts == [[ORIGINAL], [NON_PROBLEMS[0]]]
    assert output.err.endswith(f"2 of 3 queries have a match of at least {WORDING_THRESHOLD}.\n")


@pytest.mark.real_model
def test_search_bank_holds_one_batch_of_scores_at_a_time(tmp_path, monkeypatch):
    texts = [PROBABILITY[index % 3] for index in range(1500)]
    bank = load_dataset(
        write_jsonl(tmp_path / "b.jsonl", [{"text": t} for t in texts]), texts_only=True
    )
    monkeypatch.setattr(bank_search, "MAX_BATCH_SCORES", 7 * len(texts))
    results = search_bank(texts, bank, 2, by="wording")
    tracemalloc.start()
    ids = [(first.id, second.id) for first, second in results]
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert ids == [("1", "4"), ("2", "5"), ("3", "6")] * 500
    assert peak_bytes < 4 * len(texts) ** 2  # the size of one matrix of all scores


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "story"}, "by must be 'mathematics' or 'wording', got 'story'"),
        ({"by": "wording", "model": "other/embedder"}, "pass one for other/embedder"),
        ({"min_score": 2}, "from 0 to 1, got 2"),
    ],
)
def test_similar_rejects_invalid_options(options, message):
    with pytest.raises(MathsimError, match=message):
        similar(DICE, **options)


def test_similar_by_wording_rejects_a_language_model(mixed_bank, make_tiny_model):
    with pytest.raises(MathsimError, match="needs a general sentence-transformers model"):
        similar(DICE, mixed_bank, model=make_tiny_model("llama"), by="wording", min_score=0.8)


@pytest.mark.real_model
def test_similar_command_reads_a_table_of_queries(mixed_bank, tmp_path, capsys):
    path = write_jsonl(tmp_path / "queries.jsonl", [{"id": "q7", "text": MATHEMATICS[2]}])
    assert main(["similar", "--file", str(path), "--dataset", str(mixed_bank), "--json"]) == 0
    best = json.loads(capsys.readouterr().out)[0]
    assert (best["query_id"], best["query"]) == ("q7", MATHEMATICS[2])
    assert best["score"] == pytest.approx(1)
    assert read_queries(path, "text=Body+Question,archetype=Type") == [("q7", MATHEMATICS[2])]
    (path := tmp_path / "queries.csv").write_text('Body,Question\n"A, B.",C?\n')
    assert read_queries(path, "text=Body+Question,archetype=Type") == [("1", "A, B. C?")]
    with pytest.raises(MathsimError, match="no column 'text'"):
        read_queries(path, None)
    (path := tmp_path / "queries.txt").write_text("Count pages, text, and maps.\n")
    assert read_queries(path, None) == [(None, "Count pages, text, and maps.")]


@pytest.mark.real_model
def test_similar_command_filters_by_min_score(mixed_bank, tmp_path, capsys):
    rows = [{"id": "copy", "text": MATHEMATICS[2]}, {"id": "new", "text": "Integrate tan x."}]
    path = write_jsonl(tmp_path / "queries.jsonl", rows)
    command = ["similar", "--file", str(path), "--dataset", str(mixed_bank), "--json"]
    assert main([*command, "--min-score", "0.9"]) == 0
    printed = capsys.readouterr()
    [[match]] = map(json.loads, printed.out.splitlines())
    assert (match["query_id"], match["text"]) == ("copy", MATHEMATICS[2])
    assert "1 of 2 queries have a match of at least 0.9" in printed.err
    for bad in ("90", "nan"):
        assert main([*command, "--min-score", bad]) == 1
        assert "from 0 to 1" in capsys.readouterr().err
