import csv
import functools
import http.server
import shutil
import threading

import pytest

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.core.problems import Problem
from mathsim_utils.data.nlp4plp import (
    CONTENT_DIGEST,
    CORPUS_DIRECTORY,
    compute_content_digest,
    fetch_nlp4plp,
)
from mathsim_utils.symbolic.audit import audit_answers, get_gold_values
from mathsim_utils.symbolic.program_parser import PREDICATES
from tests.support.paths import require_shared_data

PROGRAM = "group(g).\ngiven(exactly(1, g, a)).\ntake(g, s, 1).\nprobability(all(s, a)).\n"


URN = """group(urn). given(exactly(3, urn, red)). given(exactly(4, urn, blue)).
property(colour, [red, blue]). take(urn, hand, 2). probability(all(hand, red))."""


@pytest.fixture
def corpus_directory(tmp_path):
    corpus_directory = tmp_path / "repository" / CORPUS_DIRECTORY / "train"
    corpus_directory.mkdir(parents=True)
    files = {
        "p1": f"% P1: One: two? ## Solution= 1-(5/6)^4\n\n{PROGRAM}",
        "p2": f"\ufeff% P2: A text\r\n% on two lines. ## Solution = .27\r\n{PROGRAM}",
        "p3": f"% P3: Unknown. ## Solution= ?\n{PROGRAM}",
        "p4": "% P4: Broken. ## Solution= 1\ngroup(",
        "p5": PROGRAM,
    }
    for name, content in files.items():
        (corpus_directory / f"{name}.pl").write_text(content, encoding="utf-8")
    return corpus_directory


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
def test_read_corpus_reads_directories_and_archives(corpus_directory, tmp_path, archive_format):
    path = (
        shutil.make_archive(tmp_path / "packed", archive_format, corpus_directory)
        if archive_format
        else corpus_directory
    )
    dataset = load_dataset(path)
    assert [(p.id, p.text, p.answer) for p in dataset.problems] == [
        ("p1", "One: two?", "671/1296"),
        ("p2", "A text on two lines.", "0.27"),
    ]
    reasons = {skipped.id: skipped.reason for skipped in dataset.skipped}
    assert (
        "no answer" in reasons["p3"] and "parse" in reasons["p4"] and "Solution=" in reasons["p5"]
    )


def test_fetch_nlp4plp_verifies_and_caches_download(
    corpus_directory, tmp_path, empty_cache, capsys
):
    expected = compute_content_digest(
        {file.name: file.read_bytes() for file in corpus_directory.iterdir()}
    )
    (tmp_path / "repository" / "other.pl").write_text("not of the corpus")
    shutil.make_archive(tmp_path / "commit", "gztar", tmp_path, "repository")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/commit.tar.gz"
        with pytest.raises(MathsimError, match="not the NLP4PLP corpus.*--dataset PATH"):
            fetch_nlp4plp(url, "0" * 64)
        with pytest.raises(MathsimError, match="404.*--dataset PATH"):
            fetch_nlp4plp(f"{url}.missing", expected)
        assert not list(empty_cache.glob("*.zip"))
        path = fetch_nlp4plp(url, expected)
        server.shutdown()
    assert "no licence" in capsys.readouterr().err
    assert fetch_nlp4plp(url, expected) == path
    assert load_dataset(path).problems == load_dataset(corpus_directory).problems


def test_compute_content_digest_matches_pinned_digest():
    files = {file.name: file.read_bytes() for file in require_shared_data("nlp4plp").rglob("*.pl")}
    assert compute_content_digest(files) == CONTENT_DIGEST


def test_read_corpus_gives_published_counts(nlp4plp):
    sizes = [len(members) for members in nlp4plp.by_archetype.values()]
    assert (len(nlp4plp.problems), len(nlp4plp.skipped), len(sizes), sizes.count(1)) == (
        2160,
        12,
        301,
        149,
    )
    assert all(problem.value is not None for problem in nlp4plp.problems)
    assert len(set(PREDICATES)) == 29


@pytest.mark.slow
def test_get_gold_values_replaces_rounded_gold():
    problems = [
        Problem(answer, "t", answer, ("all",), URN) for answer in ("0.14", "0.15", "1/7", "7/50")
    ]
    assert [float(gold) for gold in get_gold_values(problems)] == pytest.approx(
        [1 / 7, 0.15, 1 / 7, 0.14]
    )
    verdicts = audit_answers(problems, compute=True)["verdict"]
    assert list(verdicts) == ["rounded", "contradicted", "confirmed", "contradicted"]


def test_get_gold_values_replaces_truncated_gold():
    """One seventh is 0.142857..., which a reply may give exactly."""
    problems = [Problem(answer, "t", answer, ("all",), URN) for answer in ("0.142", "0.141")]
    assert [float(gold) for gold in get_gold_values(problems)] == pytest.approx([1 / 7, 0.141])


def test_audit_answers_agrees_with_corpus_authors(nlp4plp):
    reference_values = {
        row["id"]: float(row["value"])
        for row in csv.DictReader(require_shared_data("nlp4plp_solver_values.csv").open())
    }
    audit = audit_answers(nlp4plp.problems)
    assert (audit["verdict"] == "confirmed").sum() >= 2000
    both = audit[audit["problog"].notna() & audit["id"].isin(reference_values)]
    assert list(both["problog"]) == pytest.approx(
        [reference_values[i] for i in both["id"]], rel=1e-6
    )
