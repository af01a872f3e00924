"""Generated sentences agree with the tables, on random runs and on runs that once broke them."""

import random
import re
from collections import Counter

import numpy as np
import pytest

from mathsim_utils.report import display, tables
from mathsim_utils.report.chapters import consistency, dataset, retrieval, solving
from mathsim_utils.report.findings import build_findings, describe_run, format_finding
from mathsim_utils.report.terminal import format_terminal_report
from tests.support.synthetic_runs import REPLIES

ESTIMATE_PATTERN = r"-?\d+\.\d+%?(?: \[-?[\d.]+, -?[\d.]+\])?(?: \(\d+ of \d+ graded\))?"


def get_cells_by_row(soup):
    return {
        row.th.text: [" ".join(cell.text.split()) for cell in row.select("td")]
        for row in soup.select("tbody tr")
    }


@pytest.mark.parametrize("seed", range(10))
def test_build_findings_quotes_only_numbers_that_the_tables_hold(seed, store_run, capture_html):
    generator = random.Random(seed)
    size, archetype_count = generator.randrange(30, 70), generator.choice([0, 2, 5, 12])
    kinds = ["correct", *generator.sample(list(REPLIES), generator.randrange(1, 6))]
    outcomes = generator.choices(kinds, k=size)
    unparsable = generator.sample(range(size), generator.choice([0, 3]))
    vectors = np.random.RandomState(seed).normal(size=(size, 4)) if seed % 3 else None
    limit = generator.choice([None, 15])
    stored = store_run(outcomes, archetype_count, unparsable, vectors, seed=seed, limit=limit)
    run, split = stored.run, stored.study.split
    calls = [
        (dataset.show_test_size, split),
        (solving.show_accuracy, run),
        (solving.show_replies, run, stored.attempts),
        (display.show_table, tables.build_main_table({"mine": run})),
        (retrieval.show_metrics, run, "retrieval", "Retrieval"),
        (display.show_paragraph, describe_run(run), *map(str, build_findings(run).values())),
    ]
    if archetype_count:
        sections = (
            consistency.show_all_pairs_kappa,
            consistency.show_pair_counts,
            consistency.show_disagreement,
            consistency.show_weak_archetypes,
        )
        calls += [(section, run) for section in sections]
    soup = capture_html(*calls)
    cells = get_cells_by_row(soup)
    prose = " ".join(element.text for element in soup.select("p:not(.left-out), figcaption"))

    attempted = {index: outcomes[index] for index in range(size) if index not in unparsable}
    test_counts = Counter(attempted[index] for index in split.test if index in attempted)
    assert {kind: int(cells[kind][0]) for kind in REPLIES if kind in cells} == test_counts
    scopes = {f"all {size} problems": Counter(attempted.values())}
    if len(split.test) < size:
        scopes[f"test split of {len(split.test)}"] = test_counts
    for scope, counts in scopes.items():
        accuracy = counts["correct"] / (counts.total() - counts["failed"])
        assert cells[f"Accuracy, {scope}"][0].startswith(f"{accuracy:.1%}")

    prose = re.sub(r"\(paired difference: .*? points\)|95% intervals|Recall@\d+", "", prose)
    table_cells = {" ".join(cell.text.split()) for cell in soup.select("td")}
    assert set(re.findall(ESTIMATE_PATTERN, prose)) <= table_cells
    graded = {index for index, outcome in attempted.items() if outcome != "failed"}
    sizes = Counter(index % (archetype_count or size) for index in graded).values()
    weak_caption = soup.find(string=re.compile("The weak archetypes"))
    expected_counts = {
        r"Of (\d+) usable": size,
        r"all (\d+) problems": size,
        r"(?:holds out|test split of) (\d+)": len(split.test),
        r"seed (\d+)": seed,
        r"(\d+) (?:test problem|quer)": len(split.test),
        r"(?:knowledge base|KB) of (\d+)": archetype_count,
        r"gold answer of (\d+)": len(unparsable),
        r"(\d+) in the test split": len(set(unparsable) & set(split.test)),
        r"before an answer in (\d+)": test_counts["cut off"],
        r"(\d+) graded problems that share": sum(count for count in sizes if count > 1),
        r"(\d+) pairs? of alike": sum(count * (count - 1) // 2 for count in sizes),
        r"method has (\d+) pair": sum(
            {index, partner} <= graded
            for index, partner in zip(split.test, split.partners, strict=False)
        ),
        r"(\d+) archetypes? to be weak": sum(count >= 3 for count in sizes),
        r"finds (\d+)": len(weak_caption.find_next("tbody").select("tr")) if weak_caption else 0,
        r"always answering (\d+)": run.summary["solving"]["guess_all"],
    }
    prose = re.sub(r"(?<=\d),(?=\d)", "", re.sub(ESTIMATE_PATTERN, "", prose))
    for pattern, count in expected_counts.items():
        assert set(re.findall(pattern, prose)) <= {str(count)}, pattern
    unchecked = re.sub("|".join(expected_counts), "", prose)
    assert not re.search(r"\d", unchecked), "a count is not checked"


def test_format_finding_does_not_call_every_unsolved_reply_wrong(store_run, capture_html):
    test_indices = store_run(["correct"] * 40, 2).study.split.test
    unsolved = ["wrong"] * 5 + ["no answer"] * 3 + ["cut off"] * 3
    outcomes = dict(zip(test_indices, unsolved, strict=False))
    stored = store_run([outcomes.get(index, "correct") for index in range(40)], 2)
    run = stored.run
    soup = capture_html(
        (solving.show_replies, run, stored.attempts), (consistency.show_pair_counts, run)
    )
    cells, finding = get_cells_by_row(soup), format_finding(run, "solving")
    assert [cells[kind] for kind in ("wrong", "no answer", "cut off")] == [["5"], ["3"], ["3"]]
    assert sum(map(int, cells["test problem not solved"])) == 11
    assert "11 wrong" not in finding + format_terminal_report([run])
    assert "in 3 replies" in finding


def test_format_finding_qualifies_a_partner_kappa_that_stands_alone(quick_run):
    text = format_finding(quick_run, "consistency")
    has_all_pairs = quick_run.get_score("consistency", "model", "kappa_all").value is not None
    assert text.startswith("All-pairs kappa" if has_all_pairs else "Partner kappa")
    assert ("can point another way, as it counts every pair" in text) != has_all_pairs


def test_describe_run_opens_with_the_warning_of_a_quick_run(quick_run):
    text = describe_run(quick_run)
    assert text.startswith("This is a quick run") and "easy tier" in text
