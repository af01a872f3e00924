"""A run's parameters, declared once. The flags are built from them, and every notebook accepts them."""

import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mathsim_utils.core.errors import MathsimError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
RETRIEVER, RETRIEVER_BASE = "mathsim-retriever", "HuggingFaceTB/SmolLM2-135M"
DATASET_NAMES = ("builtin-2", "builtin", "nlp4plp", "gsm8k", "gsm8k-train")
DTYPES = ("auto", "float32", "bfloat16", "float16", "int8")
ARMS = ("none", "random", "bm25", "model", "word_probe", "probe", "best", "oracle")
TEST_SIZE = 375  # as in the paper
SAMPLING_TEMPERATURE = 0.7
MAX_SAMPLES = 1_000
_OTHER_SOURCES = {"endpoint", "embeddings_endpoint", "replies", "embeddings"}


def _declare_parameter(
    default: Any, help_text: str, metavar: str = "N", minimum: int | None = None
) -> Any:
    """Declare a field and its flag. A field with a `minimum` is an integer."""
    return field(
        default=default, metadata={"help": help_text, "metavar": metavar, "minimum": minimum}
    )


@dataclass(frozen=True)
class Settings:
    """The validated parameters of a run. A field's name is its flag's, with `_` for `-`."""

    model: str | None = _declare_parameter(
        None, "a model's name on huggingface.co, its directory, or its name on the server", "MODEL"
    )
    dataset: str = _declare_parameter(
        "builtin-2", f"{', '.join(DATASET_NAMES)}, or a path", "DATASET"
    )
    seed: int = _declare_parameter(
        0, "the random seed that draws the test set and the knowledge base", minimum=0
    )
    limit: int | None = _declare_parameter(
        None, "test only the first N problems of the test set", minimum=1
    )
    test_size: int = _declare_parameter(
        TEST_SIZE, "how many problems the test set holds; the rest are left to train on", minimum=1
    )
    out: str = _declare_parameter(
        "runs", "the directory that receives the runs and the book", "DIR"
    )
    columns: str | None = _declare_parameter(
        None, "the dataset's column names, as in text=question,equation=answer", "MAP"
    )
    max_new_tokens: int | None = _declare_parameter(
        None,
        "the most tokens in a reply; by default 1024, or 8192 for a thinking model",
        minimum=1,
    )
    prompt: str | None = _declare_parameter(
        None, "the prompt for solving, with {problem} where the problem goes", "TEXT"
    )
    recipes: str | None = _declare_parameter(
        None, "a TOML file of your prompts, token budgets and presets", "FILE"
    )
    device: str = _declare_parameter(
        "auto", "where local weights run: cpu, cuda, cuda:N or mps", "DEVICE"
    )
    dtype: str = _declare_parameter(
        "auto", "the weights' format: float32, bfloat16, float16, or int8 on a CPU", "DTYPE"
    )
    batch_size: int | None = _declare_parameter(
        None, "how many replies to generate at once; by default as many as fit", minimum=1
    )
    endpoint: str | None = _declare_parameter(
        None, "an OpenAI-compatible server that generates the replies", "URL"
    )
    embeddings_endpoint: str | None = _declare_parameter(
        None, "an OpenAI-compatible server that embeds the problems", "URL"
    )
    embeddings_model: str | None = _declare_parameter(
        None,
        "the model on --embeddings-endpoint, or local weights that embed beside a server",
        "MODEL",
    )
    concurrency: int = _declare_parameter(8, "how many requests a server gets at once", minimum=1)
    timeout: int = _declare_parameter(600, "the most seconds that one request may take", minimum=1)
    replies: str | None = _declare_parameter(
        None, "a file of replies that were generated elsewhere", "FILE"
    )
    reply_columns: str | None = _declare_parameter(
        None,
        "that file's column names, as in id=idx,response=generation; correct=COLUMN uses its "
        "verdicts in place of our grader, and model=COLUMN makes a run for each model",
        "MAP",
    )
    group_by: str | None = _declare_parameter(
        None, "also report the accuracy for each value of these columns of the dataset", "COLUMN"
    )
    embeddings: str | None = _declare_parameter(
        None, "a file of embeddings that were computed elsewhere", "FILE"
    )
    retellings: int = _declare_parameter(
        100, "the most extra problems to solve for the paraphrase experiment", minimum=0
    )
    transfer: str | None = _declare_parameter(
        None, "also train the probe on this dataset, and test it on --dataset", "DATASET"
    )
    revision: str | None = _declare_parameter(
        None, "the model's branch, tag or commit on huggingface.co", "REVISION"
    )
    request: str | None = _declare_parameter(
        None, "JSON fields to add to each chat request; null removes one", "JSON"
    )
    generated: int = _declare_parameter(
        1000, "the most generated problems that the multi-layer probe also learns from", minimum=0
    )
    examples: int | None = _declare_parameter(
        None, "also solve each test problem after K few-shot examples", "K", minimum=1
    )
    arms: str | None = _declare_parameter(
        None, f"the example selectors, from {','.join(ARMS)}", "NAMES"
    )
    force_answer: bool = _declare_parameter(
        False, "also make each reply that was cut off give an answer"
    )
    samples: int | None = _declare_parameter(
        None, "sample N replies a problem; by default one greedy reply, or all in a file", minimum=1
    )
    temperature: float | None = _declare_parameter(
        None,
        f"the sampling temperature; by default 0, or {SAMPLING_TEMPERATURE} with several samples",
        "T",
    )
    solve_all: bool = _declare_parameter(
        False, "solve every problem of the dataset, not only the test set"
    )
    ask: int | None = _declare_parameter(
        None, "ask the model which of two problems is like a third, for N such triplets", minimum=1
    )
    steer: int | None = _declare_parameter(
        None, "steer the operator that local weights write, on up to N test problems", minimum=1
    )
    triplets: str | None = _declare_parameter(
        None, "a table of triplets, with the columns anchor, positive and negative", "FILE"
    )
    quick: bool = _declare_parameter(
        False, "run on a small sample of the dataset, for a first result in minutes"
    )

    def __post_init__(self) -> None:
        self._check_values()
        self._check_combinations()
        _ = self.request_options, self.excluded_arms  # each raises for a value that it cannot parse

    def _check_values(self) -> None:
        for parameter in fields(self):
            name, minimum = parameter.name, parameter.metadata["minimum"]
            value = getattr(self, name)
            if parameter.type is bool and type(value) is not bool:
                raise MathsimError(f"{name} must be True or False, not {value!r}")
            if value is None or minimum is None:
                continue
            if type(value) is not int or not minimum <= value < 2**31:
                raise MathsimError(
                    f"{name} must be an integer of at least {minimum}, not {value!r}"
                )
        if self.dtype not in DTYPES:
            raise MathsimError(f"dtype must be one of {', '.join(DTYPES)}, not {self.dtype!r}")
        if (self.samples or 1) > MAX_SAMPLES:
            raise MathsimError(f"samples must be at most {MAX_SAMPLES:,}, not {self.samples:,}")
        temperature = self.temperature or 0
        if type(temperature) not in (int, float) or not 0 <= temperature <= 10:
            raise MathsimError(f"temperature must be a number from 0 to 10, not {temperature!r}")
        if self.prompt is not None and ("{problem}" not in self.prompt or "\b" in self.prompt):
            raise MathsimError(
                "the prompt needs {problem}, and in Python a raw string around a backslash"
            )
        for url in (self.endpoint, self.embeddings_endpoint):
            if url:
                _check_url(url)

    def _check_combinations(self) -> None:
        if (self.endpoint or self.embeddings_endpoint) and not self.model:
            raise MathsimError("a server needs --model: the name under which it serves the model")
        if (self.endpoint and self.replies) or (self.embeddings_endpoint and self.embeddings):
            raise MathsimError("give replies, or embeddings, by a server or by a file, not both")
        if self.replies and (self.examples or self.force_answer or self.ask):
            raise MathsimError(
                "--examples, --force-answer and --ask ask the model again, which --replies cannot"
            )
        if self.replies and (self.temperature is not None or self.prompt):
            raise MathsimError("--temperature and --prompt cannot change the replies in a file")
        if self.triplets and self.embeddings:
            raise MathsimError("--embeddings holds no vectors for the texts of --triplets")
        if self.reply_columns and not self.replies:
            raise MathsimError("--reply-columns needs --replies FILE")
        if self.arms and not self.examples:
            raise MathsimError("--arms needs --examples K")

    @property
    def sampling_temperature(self) -> float:
        """The temperature of zero-shot solving requests. One in `request` takes precedence."""
        request_temperature = self.request_options.get("temperature")
        if isinstance(request_temperature, int | float):
            return float(request_temperature)
        if self.temperature is not None:
            return float(self.temperature)
        return SAMPLING_TEMPERATURE if (self.samples or 1) > 1 else 0.0

    @property
    def excluded_arms(self) -> set[str]:
        """The default few-shot arms that `arms` does not name."""
        names = {name.strip().lower() for name in self.arms.split(",")} if self.arms else set(ARMS)
        if unknown := sorted(names.difference(ARMS)):
            raise MathsimError(f"there is no arm {unknown[0]!r}; choose from {', '.join(ARMS)}")
        return set(ARMS) - names

    @property
    def group_columns(self) -> list[str]:
        """The distinct column names in `group_by`, which commas separate."""
        names = (name.strip() for name in (self.group_by or "").split(","))
        return list(dict.fromkeys(filter(None, names)))

    @property
    def model_name(self) -> str:
        """The run's name: `model`, or else the stem of a file of outputs, or the default model."""
        path = self.replies or self.embeddings
        return self.model or (Path(path).stem if path else DEFAULT_MODEL)

    @property
    def checkpoint(self) -> str:
        """`model_name`, followed by `@REVISION` unless the revision is a separate embedder's."""
        has_revision = self.revision and not self.embeddings_model
        return f"{self.model_name}@{self.revision}" if has_revision else self.model_name

    @property
    def non_default_parameters(self) -> dict[str, Any]:
        """The parameters whose values differ from their defaults, by name."""
        return {
            parameter.name: value
            for parameter in fields(self)
            if (value := getattr(self, parameter.name)) != parameter.default
        }

    @property
    def full_command(self) -> str:
        """The command of the same run without `quick`."""
        arguments = ["mathsim", "run", "--dataset", self.dataset]
        for name, value in self.non_default_parameters.items():
            if name in ("dataset", "quick"):
                continue
            arguments.append(f"--{name.replace('_', '-')}")
            if value is not True:
                arguments.append(str(value))
        return shlex.join(arguments)

    @property
    def request_options(self) -> dict[str, Any]:
        """The parsed JSON object of `request`."""
        try:
            options = json.loads(self.request or "{}")
            json.dumps({**options, **(options.get("chat_template_kwargs") or {})}, allow_nan=False)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            example = '{"max_tokens": null, "max_completion_tokens": 4000}'
            raise MathsimError(f"--request takes a JSON object, such as '{example}'") from error
        if reserved_keys := sorted(options.keys() & {"model", "messages", "stream", "n"}):
            raise MathsimError(f"--request cannot set {reserved_keys[0]}")
        if options and (
            self.replies or (not self.endpoint and options.keys() != {"chat_template_kwargs"})
        ):
            raise MathsimError(
                "--request needs --endpoint; local weights take only chat_template_kwargs"
            )
        return dict(options)

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> "Settings":
        """Build the settings from a notebook's `globals()` or a command's options.

        Text fields are converted back to text, since papermill parses whatever looks like a number.
        """
        values: dict[str, Any] = {
            parameter.name: _convert_to_text(value)
            if parameter.type in (str, str | None)
            else value
            for parameter in fields(cls)
            if (value := parameters.get(parameter.name)) is not None
        }
        name, _, revision = values.get("model", "").rpartition("@")
        # An @ is part of the name of a directory, of a served model and of a file's model.
        if (
            name
            and revision
            and not (values.keys() & _OTHER_SOURCES or _is_directory(values["model"]))
        ):
            values |= {"model": name, "revision": revision}
        return cls(**values)


def _is_directory(name: str) -> bool:
    return os.path.isdir(os.path.expanduser(name))


def _convert_to_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return json.dumps(value) if isinstance(value, dict) else str(value)


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise MathsimError("an endpoint is a URL such as http://localhost:8000/v1")
    if "@" in parts.netloc or parts.query:
        raise MathsimError(
            "an endpoint's URL is stored with the run, so put the key in MATHSIM_API_KEY"
        )
