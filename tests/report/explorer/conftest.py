"""Fixtures for the tests of the explorer."""

from types import SimpleNamespace

import pytest

from mathsim_utils import load_dataset
from mathsim_utils.data.split import draw_split
from mathsim_utils.report import display
from mathsim_utils.report.explorer import run_selection
from tests.support.datasets import MARKUP
from tests.support.jsonl import write_jsonl
from tests.support.runs import run_solving_phase

WORKING = "\\begin{align*}\nP &= \\frac{3}{8} \\cdot \\binom{4}{2} \\\\\n&= 2.25\n\\end{align*}"


@pytest.fixture
def pop_html(monkeypatch):
    """Return a function that returns the HTML displayed since its last call."""
    outputs = []
    monkeypatch.setattr(display, "display", lambda bundle, **_: outputs.append(bundle["text/html"]))

    def pop():
        html = "".join(outputs)
        outputs.clear()
        return html

    return pop


@pytest.fixture
def no_published_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(run_selection, "PUBLISHED", tmp_path / "published")


@pytest.fixture(scope="session")
def user_runs(tmp_path_factory):
    """Store three runs on 40 problems with class labels. `thirds` is the latest.

    `evens` and `thirds` solve the problems whose number is divisible by 2 or by 3. `twice` has two
    samples, the first like `evens` and the second like `thirds`.
    """
    directory = tmp_path_factory.mktemp("user")
    rows = [
        {
            "key": f"p{n}",
            "wording": f"{'A basket of eggs' if n < 20 else 'Some eggs'}, {n}. {MARKUP}",
            "answer": n,
            "archetype": f"${'abcde'[n % 5]} <b>",
        }
        for n in range(40)
    ]
    dataset_path = write_jsonl(directory / "mine.jsonl", rows)
    columns = "id=key,text=wording"
    parameters = {"dataset": dataset_path, "columns": columns, "out": directory / "runs"}
    for model, divisors in {"twice": [2, 3], "evens": [2], "thirds": [3]}.items():
        replies = [
            {
                "id": f"p{n}",
                "sample": sample,
                "response": f"{model} on p{n}: {MARKUP}\n{WORKING}\n\\boxed{{{n + n % divisor}}}",
            }
            for sample, divisor in enumerate(divisors)
            for n in range(40)
        ]
        replies_path = write_jsonl(directory / f"{model}.jsonl", replies)
        run_solving_phase(parameters | {"model": model, "replies": replies_path})
    split = draw_split(load_dataset(dataset_path, columns))
    return SimpleNamespace(
        directory=directory / "runs",
        dataset_path=dataset_path,
        columns=columns,
        test_numbers=[int(problem.id[1:]) for problem in split.queries],
    )
