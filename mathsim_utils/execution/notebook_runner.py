"""Executing the notebooks with papermill."""

import logging
import os
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from jupyter_core.utils import run_sync

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.progress import PROGRESS_FILE_VARIABLE, relay_progress

_ENABLE_RETENTION = (
    "--IPKernelApp.exec_lines=__import__('importlib')"
    ".import_module('mathsim_utils.backends.local.model_cache').enable_retention()"
)


class Kernel(KernelManager):
    """A kernel on this interpreter, whichever is registered as "python3", that uses no TCP port.

    The notebooks that it executes share its imports and loaded weights, but no variables.
    """

    def __init__(self) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="mathsim")
        self.transport, self.ip = "ipc", str(Path(self._temporary_directory.name, "kernel"))
        self.client_factory = AsyncKernelClient  # lets papermill detect a kernel's death
        self._progress_path = Path(self._temporary_directory.name, "progress")
        self._client: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        self.context.destroy()
        self._temporary_directory.cleanup()

    def start_kernel(self, **options: Any) -> None:
        """Start the process, with its log relayed through a file and its weights retained."""
        options["extra_arguments"] = [_ENABLE_RETENTION, *options.get("extra_arguments", ())]
        super().start_kernel(
            env=os.environ | {PROGRESS_FILE_VARIABLE: str(self._progress_path)}, **options
        )

    def start_importing(self, modules: Sequence[str]) -> None:
        """Start the kernel and import `modules` in it, while the caller continues on another core."""
        imports = [f"--IPKernelApp.exec_lines=__import__({module!r})" for module in modules]
        self.start_kernel(extra_arguments=[*imports, "--HistoryManager.hist_file=:memory:"])

    def client(self, **options: Any) -> Any:
        """Create a client and remember it: papermill creates one per notebook, and never closes it."""
        self._client = super().client(**options)
        return self._client

    @contextmanager
    def acquire(self) -> Iterator[None]:
        """Reserve the kernel for one notebook. If that fails, the next one gets a new process."""
        try:
            with relay_progress(self._progress_path):
                yield
            run_sync(self._client.execute_interactive)("get_ipython().reset()", silent=True)
        except BaseException:
            self.stop()
            raise
        finally:
            if self._client:
                self._client.stop_channels()
                self._client = None

    def kill(self) -> None:
        """Kill the process. Unlike `stop`, this is safe while another thread executes a notebook."""
        if process := getattr(self.provisioner, "process", None):
            process.kill()

    def stop(self) -> None:
        """Stop the process, if any. The next notebook starts a new one."""
        if self.has_kernel:
            self.kill()  # a shutdown would interrupt it first, which prints a traceback
            self.shutdown_kernel(now=True, restart=True)  # `restart` keeps the connection file


def execute_notebook(
    source: Path,
    target: Path,
    parameters: Mapping[str, Any],
    kernel: Kernel | None = None,
    cwd: Path | None = None,
) -> None:
    """Execute `source` with `parameters`, and write `target` only if it runs to its end.

    Without `kernel`, the notebook gets a new one.
    """
    import papermill
    from nbclient.exceptions import DeadKernelError

    target.parent.mkdir(parents=True, exist_ok=True)
    partial_path = target.with_name(f"unfinished-{threading.get_native_id()}-{target.name}")
    # Ctrl-C leaves a task waiting on the kernel, whose cancellation these log with a traceback.
    for name in ("papermill", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        with nullcontext(kernel) if kernel else Kernel() as kernel, kernel.acquire():
            papermill.execute_notebook(
                source,
                partial_path,
                dict(parameters),
                cwd=cwd,
                progress_bar=False,
                request_save_on_cell_execute=False,
                start_timeout=300,
                km=kernel,
            )
        partial_path.replace(target)
    except papermill.PapermillExecutionError as error:
        if error.ename == "KeyboardInterrupt":
            raise KeyboardInterrupt from error
        if error.traceback == MathsimError(error.evalue)._render_traceback_():
            raise MathsimError(error.evalue) from error
        failed_path = partial_path.replace(target.with_name(f"failed-{source.name}"))
        cause = re.sub(r"\s+", " ", f"{error.ename}: {error.evalue}")[:300]
        raise MathsimError(
            f"{source.name} failed ({cause}); the traceback is in {failed_path}"
        ) from error
    except DeadKernelError as error:
        raise MathsimError(
            f"the kernel of {source.name} was killed, perhaps for memory; finished work is saved, "
            "so rerun, with a lower --batch-size if it happens again"
        ) from error
    finally:
        partial_path.unlink(missing_ok=True)
