"""Embeddings through sentence-transformers, with the modules and prompts that a model declares."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mathsim_utils.backends.base import TextEmbedding
from mathsim_utils.backends.local.checkpoint_overrides import get_tokenizer_options
from mathsim_utils.backends.local.model_spec import ModelSpec
from mathsim_utils.core.errors import MathsimError, wrap_errors

TEXTS_PER_CALL = 64


def fetch_module_settings(spec: ModelSpec) -> None:
    """Download the modules' settings, which sentence-transformers would silently default."""
    spec.find_file("sentence_bert_config.json")
    for module in spec.read_json("modules.json"):
        if module["path"] and not module["type"].endswith("Normalize"):
            spec.find_file(f"{module['path']}/config.json", strict=True)


def load_sentence_model(spec: ModelSpec, device: str, dtype: str = "float32") -> Any:
    """Load the model as a `SentenceTransformer`."""
    from sentence_transformers import SentenceTransformer

    from mathsim_utils.backends.local.loading import prepare_loading

    prepare_loading(spec, device, dtype)
    arguments = spec.pretrained_arguments
    location = arguments.pop("pretrained_model_name_or_path")
    # Each module raises its own exception classes.
    with wrap_errors(f"sentence-transformers cannot load {spec.name}", Exception):
        return SentenceTransformer(
            location,
            device=device,
            model_kwargs={"dtype": dtype},
            processor_kwargs=get_tokenizer_options(spec),
            **arguments,
        )


def embed_with_sentence_model(
    texts: Sequence[str], model: Any, spec: ModelSpec, dtype: str, role: str
) -> Iterator[tuple[int, TextEmbedding]]:
    """Yield each text's index and vector, in the `role` "query" or "document"."""
    encode = model.encode_query if role == "query" else model.encode_document
    prefix = dict(spec.prefixes).get(role)  # None leaves the choice to sentence-transformers
    prompt = (model.prompts.get(role) or "") if prefix is None else prefix
    order = sorted(range(len(texts)), key=lambda index: -len(texts[index]))
    for start in range(0, len(order), TEXTS_PER_CALL):
        batch = order[start : start + TEXTS_PER_CALL]
        vectors = encode(
            [str(texts[index]) for index in batch], prompt=prefix, show_progress_bar=False
        )
        if not np.isfinite(vectors).all():
            raise MathsimError(f"the vectors overflow in {dtype}; use --dtype float32")
        for index, vector in zip(batch, vectors.astype(np.float32), strict=True):
            length = len(model.tokenizer.encode(prompt + texts[index], verbose=False))
            yield index, TextEmbedding({"given": vector[None]}, length > model.max_seq_length)
