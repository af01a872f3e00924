"""The directory of the bundled notebooks, and the meaning of a relative path in a notebook."""

from pathlib import Path

from mathsim_utils.core.settings import DATASET_NAMES

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# It holds the notebooks and the book's sources: in the wheel, or at a checkout's root.
PROJECT_DIRECTORY = (
    _PACKAGE_DIRECTORY / "project"
    if (_PACKAGE_DIRECTORY / "project").is_dir()
    else _PACKAGE_DIRECTORY.parent
)


def resolve_notebook_path(path: str | Path) -> Path:
    """Return the path that `path` means in a notebook or in the explorer.

    JupyterLab starts a kernel in `notebooks/`, but commands run in the directory above it. So a
    relative path starts there, unless it exists only from `notebooks/` or is a new path in `..`.
    """
    path, working_directory = Path(path).expanduser(), Path.cwd()
    if working_directory.name != "notebooks":
        return path
    local_path, project_path = path.resolve(), (working_directory.parent / path).resolve()
    is_local = not project_path.exists() and (local_path.exists() or path.parts[0] == "..")
    return local_path if is_local else project_path


def resolve_notebook_input(name_or_path: str) -> str:
    """Apply `resolve_notebook_path` to an existing input, and return any other name unchanged."""
    if not name_or_path or name_or_path in DATASET_NAMES:
        return name_or_path
    path = resolve_notebook_path(name_or_path)
    is_moved = path != Path(name_or_path).expanduser()
    return str(path) if is_moved and path.exists() else name_or_path
