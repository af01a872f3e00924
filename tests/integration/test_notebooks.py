"""Static checks of the notebooks' cells."""

import ast
import symtable

import nbformat
import pytest

import mathsim_utils
from mathsim_utils.core.parameter_validation import check_parameters
from mathsim_utils.core.settings import Settings
from mathsim_utils.experiments.registry import PHASES
from tests.support.paths import REPOSITORY_ROOT

DIRECTORY = REPOSITORY_ROOT / "notebooks"
NOTEBOOKS = sorted(path.stem for path in DIRECTORY.glob("*.ipynb"))
PHASES_BY_NOTEBOOK = {phase.notebook: phase for phase in PHASES.values()}


def read_code_cells(notebook):
    cells = nbformat.read(DIRECTORY / f"{notebook}.ipynb", 4).cells
    return [cell for cell in cells if cell.cell_type == "code"]


def has_tag(cell, tag):
    return tag in cell.metadata.get("tags", [])


@pytest.mark.parametrize("notebook", NOTEBOOKS)
def test_notebook_has_no_outputs(notebook):
    assert not any(cell.outputs for cell in read_code_cells(notebook))


@pytest.mark.parametrize("notebook", [name for name in NOTEBOOKS if name != "your_own_method"])
def test_parameter_cell_has_the_defaults_of_the_flags(notebook):
    [cell] = [cell for cell in read_code_cells(notebook) if has_tag(cell, "parameters")]
    defaults = {}
    exec(cell.source, {}, defaults)
    assert {"model", "dataset", "seed", "limit", "out"} <= set(defaults)
    if phase := PHASES_BY_NOTEBOOK.get(notebook):
        for name in phase.notebook_parameters:
            del defaults[name]
        assert defaults.items() <= vars(Settings()).items()


@pytest.mark.parametrize("notebook", NOTEBOOKS)
def test_notebook_variables_do_not_collide_with_parameters(notebook):
    parameters = set(vars(Settings())) if notebook in PHASES_BY_NOTEBOOK else set()
    variables, imported_names = set(), set()
    for cell in read_code_cells(notebook):
        symbols = symtable.symtable(cell.source, notebook, "exec").get_symbols()
        imported_names |= {symbol.get_name() for symbol in symbols if symbol.is_imported()}
        assigned_names = {symbol.get_name() for symbol in symbols if symbol.is_assigned()}
        (parameters if has_tag(cell, "parameters") else variables).update(assigned_names)
    assert parameters.isdisjoint(variables | imported_names)
    # When the cells are run again, no variable may be mistaken for a misspelt parameter.
    check_parameters(dict.fromkeys(variables - imported_names, 1), parameters)


@pytest.mark.parametrize("notebook", [*PHASES_BY_NOTEBOOK, "your_own_method"])
def test_visible_cells_import_only_public_names(notebook):
    for cell in read_code_cells(notebook):
        for node in ast.walk(ast.parse(cell.source)):
            if isinstance(node, ast.Import | ast.ImportFrom) and "mathsim" in ast.unparse(node):
                if has_tag(cell, "remove-input") and node.module.startswith("mathsim_utils.report"):
                    continue
                assert node.module == "mathsim_utils", ast.unparse(node)
                assert {alias.name for alias in node.names} <= set(mathsim_utils.__all__)


@pytest.mark.parametrize("phase", ["dataset", "solving", "consistency"])
def test_in_process_phases_separate_measuring_from_displaying(phase):
    for cell in read_code_cells(PHASES[phase].notebook):
        assert ("show" in cell.source) == has_tag(cell, "remove-input")
        assert not ("study.store" in cell.source and has_tag(cell, "remove-input"))
