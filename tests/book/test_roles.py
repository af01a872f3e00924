"""Taking a solver's accuracy from one published run and its recall from another."""

import tomllib

import pytest

from mathsim_book import roles, table_one
from mathsim_book.conditions import describe_conditions, get_conditions
from mathsim_utils import MathsimError
from mathsim_utils.runs.manifest import Manifest
from mathsim_utils.runs.publishing import write_published_run


@pytest.fixture
def set_small_solving_run(monkeypatch, tmp_path):
    """Return a function that gives a run directory the role `small_solving`, in a copy of the book."""
    (tmp_path / "published").symlink_to(roles.BOOK_DIRECTORY / "published")
    paths = tomllib.loads((roles.BOOK_DIRECTORY / "runs.toml").read_text(encoding="utf-8"))

    def set_run(directory):
        lines = (
            f"{role} = {path!r}"
            for role, path in (paths | {"small_solving": str(directory)}).items()
        )
        (tmp_path / "runs.toml").write_text("\n".join(lines))
        monkeypatch.setattr(roles, "BOOK_DIRECTORY", tmp_path)

    return set_run


def test_solving_role_replaces_accuracy_and_conditions_but_not_recall(
    set_small_solving_run, tmp_path
):
    small, solver = roles.load_role("small"), roles.load_role("solver")
    manifest = Manifest.model_validate(
        solver.manifest.to_record() | {"model": small.manifest.model}
    )
    results = [solver.results[name] for name in ("solving", "consistency")]
    set_small_solving_run(write_published_run(tmp_path / "new", manifest, results))

    rows, table = table_one.build_rows(), roles.build_solver_tables()[small.label]
    for column in table_one.SOLVING_COLUMNS:
        assert rows[small.label][column] == rows[solver.label][column]
    assert rows[small.label]["recall_at_10"] == small.get_recall()
    assert table["solved"].mean() == pytest.approx(rows[solver.label]["accuracy"].value)
    assert table["model"].mean() == pytest.approx(small.get_recall().value)
    cells = table_one.format_rows(rows)[["Token budget", "Cut off", "Grader"]]
    assert list(cells.loc[small.label]) == ["1,024", "2%", "v3"]
    assert list(cells.loc["flan-t5-base*"]) == ["256", "25%", "v2"]
    caption = describe_conditions(get_conditions(roles.load_solving_runs()))
    assert "flan-t5-base* 256, 25%, v2; SmolLM2-135M 1,024, 2%, v3;" in caption


def test_load_solving_run_rejects_another_model(set_small_solving_run):
    set_small_solving_run(roles.load_role("solver").directory)
    with pytest.raises(MathsimError, match="must have the model and the split of small"):
        roles.load_solving_run("small")
