"""`mathsim compare`."""

import re
from functools import partial

import pandas as pd
import pytest

from mathsim_utils.cli import main
from mathsim_utils.runs.selection import PUBLISHED
from tests.support.datasets import MARKUP
from tests.support.latex import check_latex_fits_page
from tests.support.paths import require_shared_data
from tests.support.synthetic_runs import store_synthetic_run


@pytest.fixture
def store_run(tmp_path):
    return partial(store_synthetic_run, tmp_path)


def run_compare(directories, output_directory):
    return main(["compare", *map(str, directories), "--out", str(output_directory)])


@pytest.mark.slow
def test_compare_writes_the_named_runs_in_their_order(store_run, tmp_path):
    zebra = store_run(["correct", "wrong", "wrong", "correct"], model="zebra").run
    apple = store_run(["correct"] * 3 + ["failed"], model="apple").run
    store_run(["correct"] * 4, model="unnamed")
    other = store_run(["wrong"] * 4, model="other", limit=2, seed=1).run
    paper = tmp_path / "paper"
    for _ in range(2):  # an earlier export may be overwritten
        assert run_compare([zebra.directory, apple.directory.parent, other.directory], paper) == 0
    names = sorted(path.name for path in paper.iterdir())
    assert names == ["figure.pdf", "table.csv", "table.md", "table.tex"]
    table = pd.read_csv(paper / "table.csv")
    assert list(table["model"]) == ["zebra", "apple", "other"]
    assert list(table["accuracy"]) == [0.5, 1, 0]
    assert table["accuracy_difference"].fillna(9).tolist() == pytest.approx([9, 2 / 3, 9])
    text_columns = set(table.select_dtypes(exclude=["number", "bool"]))
    assert text_columns == {"model", "dataset", "dataset_digest", "minus"}
    assert "apple minus zebra" in (paper / "table.md").read_text()


def test_compare_refuses_to_overwrite_a_users_table(store_run, tmp_path):
    run = store_run(["correct"] * 4).run
    (tmp_path / "table.tex").write_text("mine")
    assert run_compare([run.directory], tmp_path) == 1
    assert (tmp_path / "table.tex").read_text() == "mine" and not (tmp_path / "table.csv").exists()


@pytest.mark.slow
def test_compare_writes_latex_that_fits_the_page(store_run, tmp_path):
    name = r"=1 & 50% a_b #1 {x} ~^ \input [1]"
    run = store_run(["correct", "wrong", "correct", "failed"], model=name).run
    directories = [*PUBLISHED.glob("nlp4plp/HuggingFaceTB-SmolLM2-1*"), run.directory]
    assert run_compare(directories, tmp_path) == 0
    check_latex_fits_page(tmp_path)
    assert run_compare(directories[:-1], tmp_path) == 0  # the paper's five columns fit one table
    assert "Continuation" not in (tmp_path / "table.tex").read_text()


def test_compare_escapes_a_spreadsheet_formula(store_run, tmp_path):
    run = store_run(["correct"] * 4, model=MARKUP.partition("</")[0]).run
    assert run_compare([run.directory], tmp_path) == 0
    assert pd.read_csv(tmp_path / "table.csv")["model"][0].startswith("'=1+1")


@pytest.mark.slow
def test_compare_prints_the_published_gsm8k_accuracies(tmp_path, capsys):
    flags = ["--dataset", require_shared_data("gsm8k/test.jsonl"), "--out", tmp_path / "runs"]
    flags += ["--replies", require_shared_data("gsm8k/paper_model_replies.jsonl.gz")]
    assert main(["run", *map(str, flags), "--reply-columns", "model=model", "--no-book"]) == 0
    capsys.readouterr()
    assert run_compare([tmp_path / "runs"], tmp_path) == 0
    texts = [(tmp_path / name).read_text() for name in ("table.md", "table.tex")]
    for text in (capsys.readouterr().out, *texts):
        first_rates = re.findall(r"^\W*(?:Qwen|deepseek)[^%\n]*?(\d+\.\d)\\?%", text, re.MULTILINE)
        assert first_rates[:3] == ["95.8", "82.8", "88.2"]
