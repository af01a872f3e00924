import pytest

from mathsim_utils import MathsimError
from mathsim_utils.backends.generation_config import (
    get_generation_config,
    get_preset_models,
    read_recipes,
)


def test_read_recipes_adds_custom_presets_and_models(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("[presets]\nmine = ['m']\n[models.m]\nprompt = 'Q {problem}'")
    assert get_preset_models("mine", str(path)) == ["m"]
    assert len(get_preset_models("paper", str(path))) == 3
    assert get_generation_config("m", str(path)).build_request("x").completion_prompt == "Q x"


@pytest.mark.parametrize(
    "entry",
    ["promt = 'a'", "prompt = 'a'", "max_new_tokens = 0", 'prompt = "\\boxed {problem}"', "["],
)
def test_read_recipes_names_the_file_with_an_invalid_entry(entry, tmp_path):
    (tmp_path / "mine.toml").write_text(f"[models.m]\n{entry}")
    with pytest.raises(MathsimError, match="mine.toml"):
        read_recipes(str(tmp_path / "mine.toml"))
