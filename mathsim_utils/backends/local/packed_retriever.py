"""A retriever in a few megabytes: its head, and its quantised difference from its base model.

`python -m mathsim_utils.backends.local.packed_retriever DIRECTORY OUT` packs a trained retriever.
"""

import gzip
import json
import sys
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save

from mathsim_utils.backends.local.model_spec import RECORD_FILE, identify_model
from mathsim_utils.backends.local.retriever_model import Head, load_body, save_retriever
from mathsim_utils.backends.local.sentence_transformers_embedding import load_sentence_model

DIFFERENCE_FILE = "difference.safetensors.gz"
# A weight's delta is rounded to a multiple of this fraction of its row's root-mean-square delta.
# The rounded deltas then take about 2.3 bits each.
QUANTISATION_STEP = 0.9
HEAD_KEYS = ("weight", "bias", "archetypes", "projection")  # stored names of the fields of `Head`


def _load_record_and_base(directory: Path, offline: bool = False) -> tuple[dict[str, Any], Any]:
    record = json.loads((directory / RECORD_FILE).read_bytes())
    name, details = record["base"], record["details"]
    base = identify_model(name, None if Path(name).is_dir() else details["base_revision"], offline)
    return record, load_body(base, details.get("layers"), "cpu")


def pack_retriever(directory: Path, output_directory: Path) -> None:
    """Write the packed form of the retriever in `directory` to `output_directory`."""
    record, body = _load_record_and_base(directory)
    trained = load_sentence_model(identify_model(str(directory)), "cpu")
    head = dict(zip(HEAD_KEYS, Head.from_model(trained), strict=True))
    tensors = {name: tensor.half() if tensor.dim() > 1 else tensor for name, tensor in head.items()}
    base_state = body[0].state_dict()
    for name, weights in trained[0].state_dict().items():
        delta = weights - base_state[name]
        if delta.any():
            step = (QUANTISATION_STEP * delta.square().mean(-1, keepdim=True).sqrt()).clamp(
                min=1e-12
            )
            tensors[f"{name} step"] = step
            tensors[name] = (delta / step).round().clamp(-127, 127).to(torch.int8)
    # String matching would enlarge such noisy data. `wbits=31` selects the gzip format.
    compressor = zlib.compressobj(wbits=31, memLevel=9, strategy=zlib.Z_HUFFMAN_ONLY)
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / DIFFERENCE_FILE).write_bytes(
        compressor.compress(save(tensors)) + compressor.flush()
    )
    (output_directory / RECORD_FILE).write_text(json.dumps(record) + "\n", encoding="utf-8")


def unpack_retriever(packed_directory: Path, directory: Path, offline: bool = False) -> None:
    """Merge a packed retriever with its base model, and save the result in `directory`."""
    record, body = _load_record_and_base(packed_directory, offline)
    tensors = load(gzip.decompress((packed_directory / DIFFERENCE_FILE).read_bytes()))
    for name, weights in body[0].state_dict().items():
        if name in tensors:
            weights += tensors[name] * tensors[f"{name} step"]
    save_retriever(body, Head(*(tensors[name] for name in HEAD_KEYS)), directory)
    (directory / RECORD_FILE).write_text(json.dumps(record), encoding="utf-8")


if __name__ == "__main__":
    pack_retriever(*map(Path, sys.argv[1:]))
