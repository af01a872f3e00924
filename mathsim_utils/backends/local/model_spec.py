"""The description of a model, read from its configuration without loading its weights."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import huggingface_hub

from mathsim_utils.backends.local import hub
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError, wrap_errors

CONFIG_FILES = ("config.json", "adapter_config.json")
RECORD_FILE = "mathsim_training.json"  # the training record of a model that mathsim trained
STAGING_DIRECTORY = "unfinished"  # a subdirectory that exists while a training is unfinished
_MODEL_FILE_SUFFIXES = (".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".tiktoken")
# The architectures on which the tests compare our decoder with stock `generate`, and int8 with float32.
FAST_ARCHITECTURES = ("llama", "qwen2", "qwen3", "mistral", "smollm3", "gpt2")


@dataclass(frozen=True)
class ModelSpec:
    """A model's name, revision and architecture, and access to its files."""

    name: str
    revision: str  # the hub's commit, or a digest of a local directory's content
    kind: str  # causal, encoder-decoder or encoder
    parameters: int
    config: dict[str, Any] = field(default_factory=dict, compare=False)  # an adapter has its base's
    directory: Path | None = None
    base: "ModelSpec | None" = None  # the base model, if this is a LoRA adapter
    roles: tuple[str, ...] = ()  # query, document: the ways a sentence-transformers model embeds
    # By role, each prompt that sentence-transformers would not apply by itself.
    prefixes: tuple[tuple[str, str], ...] = ()
    offline: bool = False  # the name may be private, so only the hub's local cache is read

    def find_file(self, filename: str, strict: bool = False) -> Path | None:
        """Return the local path of one of the model's files, or None if it has no such file.

        Offline, a file that is not in the hub's local cache counts as absent, unless `strict` is set.
        """
        if self.directory:
            return self.directory / filename if (self.directory / filename).is_file() else None
        try:
            return hub.fetch_file_at_commit(self.name, filename, self.revision, self.offline)
        except hub.HubUnreachableError:
            if strict or not (self.offline or huggingface_hub.is_offline_mode()):
                raise
            return None

    @property
    def pretrained_arguments(self) -> dict[str, Any]:
        """The arguments for `from_pretrained`."""
        location = str(self.directory) if self.directory else self.name
        if self.offline and not self.directory:
            # Loading from a path keeps every library from sending the name to the hub.
            location = str(self.snapshot_directory)
        arguments = {"pretrained_model_name_or_path": location, "trust_remote_code": False}
        if self.directory or self.offline:
            return arguments
        return arguments | {"revision": self.revision}

    @property
    def snapshot_directory(self) -> Path:
        """The local directory of the model's files."""
        config = self.find_file("config.json") or self.find_file("adapter_config.json")
        assert config, "identify_model() has fetched one of them"
        return config.parent

    @property
    def is_downloaded(self) -> bool:
        """Whether the weights, and those of any base model, are on this machine."""
        if self.base and not self.base.is_downloaded:
            return False
        return any(
            file.suffix in (".safetensors", ".bin") for file in self.snapshot_directory.iterdir()
        )

    def read_json(self, filename: str) -> Any:
        """Return the content of one of the model's JSON files, or `{}` if it has no such file."""
        path = self.find_file(filename)
        with wrap_errors(f"cannot read {path}", ValueError):
            return json.loads(path.read_bytes()) if path else {}

    @property
    def is_wrapper(self) -> bool:
        """Whether the model is multimodal: a text model beside vision or audio towers."""
        return "text_config" in self.config or "vision_config" in self.config

    @property
    def quantisation(self) -> dict[str, Any]:
        """The checkpoint's `quantization_config`, or `{}`."""
        text_config = self.config.get("text_config") or {}
        return (
            self.config.get("quantization_config") or text_config.get("quantization_config") or {}
        )

    @property
    def tokenizer_owner(self) -> "ModelSpec":
        """The model that has the tokenizer's files: this one, or an adapter's base."""
        return self.base if self.base and not self.find_file("tokenizer_config.json") else self

    @property
    def tokenizer_template(self) -> str:
        """The source of the tokenizer's default chat template, or ""."""
        if file := self.tokenizer_owner.find_file("chat_template.jinja"):
            return file.read_text(encoding="utf-8")
        template = self.tokenizer_owner.read_json("tokenizer_config.json").get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}.get("default")
        return template or ""

    @property
    def chat_template(self) -> str:
        """The source of the chat template, or "". Only a wrapper prefers its processor's."""
        if self.is_wrapper or not self.tokenizer_template:
            for filename in ("processor_config.json", "chat_template.json"):
                if template := self.tokenizer_owner.read_json(filename).get("chat_template"):
                    return str(template)
        return self.tokenizer_template


def get_int8_unsupported_reason(spec: ModelSpec, device: str) -> str | None:
    """Return why the model cannot run in int8 on `device`, or None if it can."""
    if device != "cpu":
        return f"int8 runs on a CPU, not on {device}; use --device cpu or omit --dtype"
    if spec.roles:
        return f"{spec.name} is a sentence-transformers model, which does not support int8; omit --dtype"
    if (architecture := spec.config.get("model_type")) not in FAST_ARCHITECTURES:
        return (
            f"int8 is for the architectures {', '.join(FAST_ARCHITECTURES)}, and {spec.name} "
            f"is a {architecture} model; omit --dtype"
        )
    if spec.quantisation and spec.quantisation.get("quant_method") != "fp8":  # a CPU expands FP8
        return f"{spec.name} is already quantised; omit --dtype"
    return None


def _find_config_file(
    name: str, directory: Path | None, revision: str | None, offline: bool
) -> Path | None:
    """Return the first of `CONFIG_FILES` in `directory`, or else download it for the model `name`."""
    for filename in CONFIG_FILES:
        if directory:
            if (directory / filename).is_file():
                return directory / filename
            continue
        with suppress(hub.HubUnreachableError):
            if path := hub.download_file(name, filename, revision, offline):
                return path
    return None


def _add_embedding_roles(spec: ModelSpec) -> ModelSpec:
    """Add the roles and prompts that a sentence-transformers model declares in its files."""
    # Many encoders have this file, and their vectors would be wrong without it.
    modules_path = spec.find_file("modules.json", strict=spec.kind == "encoder")
    if not modules_path:
        return spec
    modules = [module["type"] for module in json.loads(modules_path.read_bytes())]
    if custom_modules := [
        module for module in modules if not module.startswith("sentence_transformers.")
    ]:
        raise MathsimError(
            f"{spec.name} embeds with custom code ({custom_modules[0]}), which is never run"
        )
    if spec.kind != "encoder":  # such as Qwen3-Embedding, whose configuration names a generator
        metadata = _get_architecture_metadata(spec.config, modules_path.parent, is_embedder=True)
        spec = replace(spec, kind=metadata["kind"], parameters=metadata["parameters"])
    settings = spec.read_json("config_sentence_transformers.json")
    prompts = settings.get("prompts") or {}
    # The library saves empty query and document prompts, which then shadow the other prompts.
    default = settings.get("default_prompt_name")
    fallbacks = {"query": [default], "document": ["passage", "corpus", default]}
    prefixes = {}
    for role, names in fallbacks.items():
        candidates = [prompts[name] for name in names if prompts.get(name)]
        if candidates and not prompts.get(role):
            prefixes[role] = candidates[0]
    has_router = any(module.endswith(("Router", "Asym")) for module in modules)
    roles = ("query", "document") if has_router or any(prompts.values()) else ("query",)
    return replace(spec, roles=roles, prefixes=tuple(prefixes.items()))


def _compute_directory_digest(directory: Path) -> str:
    """Return a digest of the model files, including those of sentence-transformers modules."""
    paths = list(directory.iterdir())
    if (modules_path := directory / "modules.json").exists():
        for module in json.loads(modules_path.read_bytes()):
            if module["path"]:
                paths += (directory / module["path"]).rglob("*")
    digests = [
        (str(path.relative_to(directory)), cache.compute_file_digest(path))
        for path in sorted(paths)
        if path.suffix in _MODEL_FILE_SUFFIXES
    ]
    return cache.compute_digest(digests)[:40]


def _get_architecture_metadata(
    config: dict[str, Any], directory: Path, is_embedder: bool = False
) -> dict[str, Any]:
    """Return the model's `kind` and `parameters`, cached so that torch is imported only once."""

    def describe() -> dict[str, Any]:
        from mathsim_utils.backends.local import architecture

        return architecture.describe_architecture(directory, is_embedder)

    role = ["embedder"] if is_embedder else []
    return cache.get_or_compute(cache.make_key("architecture", config, *role), describe)


def identify_model(
    name: str | ModelSpec, revision: str | None = None, offline: bool = False
) -> ModelSpec:
    """Return the spec of a directory or a model on huggingface.co, fetching only its configuration.

    With `offline`, no request goes to the hub, either now or when the weights are loaded. A
    `ModelSpec` is returned unchanged.
    """
    if isinstance(name, ModelSpec):
        return name
    directory = Path(name).expanduser().resolve() if Path(name).expanduser().is_dir() else None
    config_file = _find_config_file(name, directory, revision, offline)
    if not config_file:
        if directory and (directory / STAGING_DIRECTORY).exists():
            raise MathsimError(
                f"the training in {name} is unfinished; "
                "repeat its `mathsim finetune` command to resume it"
            )
        if directory:
            raise MathsimError(f"{name} is not a model directory: it has no config.json")
        description = f"{name!r} at revision {revision!r}" if revision else repr(name)
        if offline:
            raise MathsimError(f"{description} is neither a directory nor a downloaded model")
        raise MathsimError(
            f"cannot find the model {description}: "
            "it is not a directory, and huggingface.co does not have it or cannot be reached"
        )
    error_classes = (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError)
    with wrap_errors(f"transformers cannot build {name}", *error_classes):
        config = json.loads(config_file.read_bytes())
        resolved_revision = (
            _compute_directory_digest(directory) if directory else config_file.parent.name
        )
        if config_file.name == "adapter_config.json":
            # A directory has no revisions, so `revision` applies to the base.
            base = identify_model(
                config["base_model_name_or_path"],
                (revision if directory else None) or config.get("revision"),
                offline,
            )
            if base.roles or base.base or config.get("peft_type") != "LORA":
                raise MathsimError(
                    f"{name} is not a LoRA adapter of a plain model; merge it into its base first"
                )
            return replace(
                base, name=name, revision=resolved_revision, directory=directory, base=base
            )
        if directory and revision:
            raise MathsimError(f"{name} is a directory, which has no revisions; omit --revision")
        metadata = _get_architecture_metadata(config, config_file.parent)
        spec = ModelSpec(
            name,
            resolved_revision,
            kind=metadata["kind"],
            parameters=metadata["parameters"],
            config=config,
            directory=directory,
            offline=offline,
        )
        return _add_embedding_roles(spec)
