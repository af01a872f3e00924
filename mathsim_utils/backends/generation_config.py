"""A model's prompts and token budget, from the defaults and the `--recipes` file."""

import logging
import re
import tomllib
from dataclasses import dataclass, field
from difflib import ndiff
from pathlib import Path
from typing import Any

from mathsim_utils.backends.base import Request
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.resources import read_toml
from mathsim_utils.data.tables.text_files import read_text

logger = logging.getLogger(__name__)

DEFAULT_MAX_NEW_TOKENS = 1024
THINKING_MAX_NEW_TOKENS = 8192

# An entry's embedding settings, and the role whose texts each one prefixes.
_PREFIX_ROLES = {"query_prefix": "query", "document_prefix": "document"}


@dataclass(frozen=True)
class GenerationConfig:
    """The prompts and decoding settings of one model. Fields are named as in a recipes file."""

    prompt: str = (
        "Solve this problem. Reason briefly, step by step, and put your final answer in \\boxed{}."
        "\n\n{problem}"
    )
    system: str = ""
    # For a model without a chat template, which would otherwise generate a next question.
    plain_prompt: str = "Question: {problem}\nAnswer:"
    plain_stop: str = "\nQuestion:"
    max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS
    stop_loops: bool = True
    options: dict[str, Any] = field(default_factory=dict)  # the fields of `--request`

    @property
    def record(self) -> dict[str, Any]:
        """The serialized form, whose keys are those of manifests and of a `--recipes` file."""
        record = {
            "prompt": self.prompt,
            "system": self.system,
            "plain_prompt": self.plain_prompt,
            "plain_stop": self.plain_stop,
            "max_new_tokens": self.max_new_tokens,
            "stop_loops": self.stop_loops,
        }
        return record | {"options": self.options} if self.options else record

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "GenerationConfig":
        """Deserialize the form that the property `record` returns."""
        return cls(
            prompt=record["prompt"],
            system=record["system"],
            plain_prompt=record["plain_prompt"],
            plain_stop=record["plain_stop"],
            max_new_tokens=record["max_new_tokens"],
            stop_loops=record["stop_loops"],
            options=record.get("options", {}),
        )

    def build_request(self, text: str, problem_id: str = "") -> Request:
        """Return the greedy request for the problem `text`."""
        system_messages = [{"role": "system", "content": self.system}] if self.system else []
        user_message = {"role": "user", "content": self.prompt.replace("{problem}", text)}
        return Request(
            [*system_messages, user_message],
            self.max_new_tokens,
            completion_prompt=self.plain_prompt.replace("{problem}", text),
            completion_stop=self.plain_stop,
            stop_loops=self.stop_loops,
            options=self.options,
            id=problem_id,
        )


def _check_entry(path: str, name: str, entry: Any) -> None:
    types = {key: type(default) for key, default in GenerationConfig().record.items()}
    types |= dict.fromkeys(_PREFIX_ROLES, str)
    if not isinstance(entry, dict):
        raise MathsimError(f'{path}: write the entry as [models."{name}"]')
    for key, value in entry.items():
        if type(value) is not types.get(key) or (key == "max_new_tokens" and value < 1):
            raise MathsimError(
                f"{path}: {key} = {value!r} in the entry for {name} is not a valid setting; "
                f"the keys are {', '.join(types)}"
            )
        if key.endswith("prompt") and ("{problem}" not in value or "\b" in value):
            raise MathsimError(
                f"{path}: the {key} of {name} must contain {{problem}}, "
                "and be in single quotes if it has a backslash"
            )


def read_recipes(path: str | None = None) -> dict[str, dict[str, Any]]:
    """Return the bundled `models` and `presets`, overridden by the entries of the file at `path`."""
    bundled = read_toml("models")
    try:
        custom = tomllib.loads(read_text(Path(path))) if path else {}
    except tomllib.TOMLDecodeError as error:
        raise MathsimError(f"{path} is not valid TOML: {error}") from error
    if any(table not in bundled or not isinstance(custom[table], dict) for table in custom):
        raise MathsimError(f'{path} may contain only the tables [models."NAME"] and [presets]')
    for name, entry in custom.get("models", {}).items():
        _check_entry(str(path), name, entry)
    for name, models in custom.get("presets", {}).items():
        if not (isinstance(models, list) and models and all(isinstance(m, str) for m in models)):
            raise MathsimError(f"{path}: the preset {name} must be a list of model names")
    return {table: bundled[table] | custom.get(table, {}) for table in bundled}


def get_preset_models(preset: str, path: str | None = None) -> list[str]:
    """Return the model names of `preset`, which may be defined in the recipes file at `path`."""
    presets = read_recipes(path)["presets"]
    if preset not in presets:
        raise MathsimError(f"there is no preset {preset!r}; choose from {', '.join(presets)}")
    return list(presets[preset])


def _is_misspelling(entry_name: str, model_name: str) -> bool:
    """Return whether the names differ by a typo, as opposed to naming two models of one family."""
    entry_name, model_name = entry_name.casefold(), model_name.casefold()
    entry_words, model_words = (re.findall(r"[^\W_]+", name) for name in (entry_name, model_name))
    if "".join(entry_words) == "".join(model_words):
        return True  # they differ in case or punctuation
    if entry_name.endswith(f"/{model_name}") or model_name.endswith(f"/{entry_name}"):
        return True  # one omits the owner
    if len(entry_words) != len(model_words):
        return False  # such as a base model and its -Instruct variant
    pairs = zip(entry_words, model_words, strict=True)
    differences = [(first, second) for first, second in pairs if first != second]
    if len(differences) != 1:
        return False
    [(first, second)] = differences
    if sorted(re.findall(r"\d", first)) != sorted(re.findall(r"\d", second)):
        return False  # another size or version
    edit_count = sum(not line.startswith(" ") for line in ndiff(first, second))
    return edit_count <= 2 and max(len(first), len(second)) >= 4


def check_entry_spelling(name: str, path: str | None) -> None:
    """Raise if the recipes file at `path` has the entry for the model `name` under a misspelling."""
    models, bundled = read_recipes(path)["models"], read_recipes()["models"]
    custom_names = [key for key, entry in models.items() if entry != bundled.get(key)]
    if not custom_names or name in custom_names:
        return
    for entry_name in custom_names:
        if entry_name not in bundled and _is_misspelling(entry_name, name):
            raise MathsimError(
                f'{path} has [models."{entry_name}"], but the model is spelt "{name}"; correct the '
                f'name or, if these are two models, add an entry [models."{name}"]'
            )
    logger.warning(f"{path} has no entry for {name}, which keeps its default settings.")


def get_embedding_prefixes(name: str, path: str | None = None) -> dict[str, str]:
    """Return, by role, the prefix for the texts that the model `name` embeds."""
    prefixes: dict[str, str] = {}
    for recipes in (read_recipes(), read_recipes(path)):
        for entry_name, entry in recipes["models"].items():
            if entry_name.casefold() == name.casefold():  # the hub ignores case too
                prefixes |= {
                    role: entry[key] for key, role in _PREFIX_ROLES.items() if key in entry
                }
    return prefixes


def has_max_new_tokens_entry(name: str, path: str | None = None) -> bool:
    """Return whether the recipes set `max_new_tokens` for the model `name`."""
    return "max_new_tokens" in read_recipes(path)["models"].get(name, {})


def get_generation_config(
    name: str, path: str | None = None, thinks: bool = False
) -> GenerationConfig:
    """Return the defaults, overridden by the recipes' entry for the model `name`."""
    max_new_tokens = THINKING_MAX_NEW_TOKENS if thinks else DEFAULT_MAX_NEW_TOKENS
    defaults = GenerationConfig(max_new_tokens=max_new_tokens)
    entry = read_recipes(path)["models"].get(name, {})
    settings = {key: value for key, value in entry.items() if key not in _PREFIX_ROLES}
    if "prompt" in settings:  # it applies whether or not the model has a chat template
        settings.setdefault("plain_prompt", settings["prompt"])
    return GenerationConfig.from_record(defaults.record | settings)
