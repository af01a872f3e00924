"""The package's exceptions, and the formatting of their messages."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager


class MathsimError(Exception):
    """An error in the input or the environment. Its message is one line that names the cause."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows in place of a traceback."""
        return [f"mathsim: {self}"]


class StopNotebook(BaseException):
    """Ends a notebook early and successfully, without any output of its own."""

    def _render_traceback_(self) -> list[str]:
        """Return an invisible colour code, since JupyterLab would otherwise show the class name."""
        return ["\x1b[0m"]


# papermill treats an error of this name as success. A real `SystemExit` makes IPython print warnings.
StopNotebook.__name__ = "SystemExit"


def get_first_line(error: BaseException) -> str:
    """Return the first line of an exception's message, truncated to 300 characters."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


@contextmanager
def wrap_errors(message: str, *error_classes: type[Exception]) -> Iterator[None]:
    """Re-raise any of `error_classes` as a `MathsimError` that starts with `message`."""
    try:
        yield
    except error_classes as error:
        raise MathsimError(f"{message}: {get_first_line(error)}") from error


def format_truncated_list(items: Collection[str], limit: int = 12) -> str:
    """Join the first `limit` items with commas, and count the rest as "and N more"."""
    return ", ".join(list(items)[:limit]) + (
        f" and {len(items) - limit} more" if len(items) > limit else ""
    )
