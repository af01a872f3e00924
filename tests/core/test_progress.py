import logging
import subprocess
import sys

from mathsim_utils.core.progress import (
    PROGRESS_FILE_VARIABLE,
    create_progress_bar,
    deduplicate_messages,
    relay_progress,
)

logger = logging.getLogger("mathsim_utils.example")


def run_script(configuration):
    script = f"""
import logging
{configuration}
from mathsim_utils.core.progress import create_progress_bar
logging.getLogger("mathsim_utils.example").info("an info message")
logging.getLogger("mathsim_utils.example").warning("a warning")
create_progress_bar("Solving", 3).close()
"""
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_configure_logging_prints_once_beside_a_root_handler():
    stderr = run_script("logging.basicConfig(level=logging.INFO)")
    assert stderr.count("an info message") == stderr.count("a warning") == 1
    assert "Solving" in stderr


def test_configure_logging_keeps_a_level_that_silences_messages_and_bars():
    assert run_script("logging.getLogger('mathsim_utils').setLevel('WARNING')") == "a warning\n"


def test_progress_file_receives_messages_and_bars_in_place_of_stderr(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(PROGRESS_FILE_VARIABLE, str(tmp_path / "progress"))
    logger.info("100% done")
    create_progress_bar("Solving", 3).close()
    text = (tmp_path / "progress").read_text()
    assert text.startswith("100% done\n") and "Solving" in text
    assert capsys.readouterr() == ("", "")


def test_deduplicate_messages_covers_kernels_and_resets_for_each_model(tmp_path, capsys):
    path = tmp_path / "progress"
    with deduplicate_messages():
        logger.info("dataset message")
        for _model in range(2):
            with deduplicate_messages():
                for _notebook in range(2):
                    with relay_progress(path):
                        path.write_text("dataset message\nmodel message\n")
    logger.info("dataset message")
    expected = ["dataset message", "model message", "model message", "dataset message"]
    assert capsys.readouterr().err.splitlines() == expected
