import pytest

from mathsim_utils import load_dataset
from mathsim_utils.cli import main


def run_failing_command(capsys, *arguments):
    assert main(list(map(str, arguments))) != 0
    return capsys.readouterr().err


@pytest.mark.slow
def test_generate_overwrites_only_with_force(tmp_path, capsys):
    (path := tmp_path / "mine.jsonl").write_text("my work")
    assert "--force" in run_failing_command(capsys, "generate", path, "--seed", 7, "--size", 1)
    assert "not a writable directory" in run_failing_command(
        capsys, "generate", path / "in.jsonl", "--seed", 7
    )
    assert path.read_text() == "my work"
    main(["generate", str(path), "--seed", "7", "--size", "1", "--force"])
    assert load_dataset(path).label_kind == "programs"
