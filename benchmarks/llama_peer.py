"""llama.cpp in Q8_0, as a peer for `generation.py`. It needs `pip install llama-cpp-python`.

It is given the same advantages as our decoder: prompts in batches, their shared prefix computed
once, and a row dropped when it ends.

On a processor with AMX, GCC 12 compiles llama.cpp wrongly, and it dies of an illegal instruction:
GCC drops the stores that set up the tiles. Use a later compiler, or put a memory barrier before
`_tile_loadconfig` in its `amx/mmq.cpp`.
"""

import os.path
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np

from mathsim_utils.backends.local.decoding.stopping import Stopping, Tokens


def write_q8_0(model: Any, path: Path) -> None:
    """Write a Llama model's weights as llama.cpp's converter does, without a tokenizer."""
    config = model.config
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().float().numpy()
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp's rotary embedding pairs neighbouring features, and transformers' pairs halves.
            values = (
                values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            )
        quantisation_type = (
            gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        )
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(
            gguf_name, gguf.quantize(values, quantisation_type), raw_dtype=quantisation_type
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaCpp:
    """A GGUF model, driven through llama.cpp's batch API."""

    def __init__(self, path: Path, threads: int) -> None:
        llama_cpp.set_verbose(False)
        llama_cpp.llama_backend_init()
        options = llama_cpp.llama_model_default_params()
        self.model = llama_cpp.llama_model_load_from_file(bytes(path), options)
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(
            llama_cpp.llama_model_get_vocab(self.model)
        )
        self.threads = threads

    def _decode_step(self, context: Any, pieces: dict[int, tuple[int, Tokens]]) -> dict[int, int]:
        """Feed each row its tokens from a position on, and return each row's likeliest next token."""
        batch = llama_cpp.llama_batch_init(sum(len(tokens) for _, tokens in pieces.values()), 0, 1)
        last_indices = {}
        for row, (start, tokens) in pieces.items():
            for offset, token in enumerate(tokens):
                index = last_indices[row] = batch.n_tokens
                batch.token[index], batch.pos[index] = token, start + offset
                batch.n_seq_id[index], batch.seq_id[index][0] = 1, row
                batch.logits[index] = offset == len(tokens) - 1
                batch.n_tokens += 1
        status = llama_cpp.llama_decode(context, batch)
        llama_cpp.llama_batch_free(batch)
        if status:
            raise RuntimeError(f"llama_decode ended with status {status}")
        logits = {
            row: llama_cpp.llama_get_logits_ith(context, index)
            for row, index in last_indices.items()
        }
        return {
            row: int(np.ctypeslib.as_array(pointer, (self.vocabulary,)).argmax())
            for row, pointer in logits.items()
        }

    def generate(self, prompts: list[Tokens], stopping: Stopping, flash: bool) -> list[Tokens]:
        """Return greedy replies to one batch of prompts, with or without flash attention."""
        options = llama_cpp.llama_context_default_params()
        options.n_seq_max = len(prompts)
        options.n_ctx = len(prompts) * (max(map(len, prompts)) + stopping.max_new_tokens)
        options.n_batch = max(512, sum(map(len, prompts)))
        options.n_threads = options.n_threads_batch = self.threads
        options.flash_attn_type = int(flash)
        context = llama_cpp.llama_init_from_model(self.model, options)
        prefix = os.path.commonprefix([prompt[:-1] for prompt in prompts])
        if prefix:
            self._decode_step(context, {0: (0, prefix)})
            for row in range(1, len(prompts)):
                llama_cpp.llama_memory_seq_cp(llama_cpp.llama_get_memory(context), 0, row, -1, -1)
        replies: list[Tokens] = [[] for _ in prompts]
        pieces = {row: (len(prefix), prompt[len(prefix) :]) for row, prompt in enumerate(prompts)}
        while pieces:
            next_tokens, pieces = self._decode_step(context, pieces), {}
            for row, token in next_tokens.items():
                replies[row].append(token)
                if not stopping.get_finish_reason(prompts[row], replies[row]):
                    pieces[row] = len(prompts[row]) + len(replies[row]) - 1, [token]
        llama_cpp.llama_free(context)
        return replies
