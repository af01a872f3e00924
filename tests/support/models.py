"""Tiny models with random weights, and the name of the small real model.

torch and transformers are imported inside the functions, because `conftest` imports this module.
"""

import json

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


SAMPLE_TEXTS = ["A die is rolled.", "Two coins are tossed, and then a third."]
BASE_CONFIG = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
TEXT_CONFIG = BASE_CONFIG | {
    "num_key_value_heads": 2,
    "head_dim": 8,
    "vocab_size": 600,
    "initializer_range": 0.3,
}
VISION_CONFIG = BASE_CONFIG | {"image_size": 16, "patch_size": 8}

# Modelled on the templates of the paper's three models, which differ in whether there is a BOS
# token, whether the template or the tokenizer adds it, and where a system prompt goes.
CHAT_TEMPLATES = {
    "qwen2": "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant{{ '\\n' }}",
    "llama": "{{ bos_token }}{% for m in messages %}User: {{ m.content }}\n\n{% endfor %}Assistant:",
    "mistral": "{{ bos_token }}{% for m in messages %}[INST] {{ m.content }}[/INST]{% endfor %}",
}


def save_tiny_model(directory, architecture, texts, seed=0, **overrides):
    """Save a random causal model of `architecture`, with a tokenizer trained on `texts`."""
    import tokenizers
    import torch
    import transformers

    bpe = tokenizers.ByteLevelBPETokenizer()
    special_tokens = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
    bpe.train_from_iterator(texts, 600, special_tokens=special_tokens, show_progress=False)
    if architecture == "mistral":
        bpe.post_processor = tokenizers.processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 0)]
        )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(bpe.to_str()),
        bos_token="<s>",
        eos_token="</s>",
    )
    tokenizer.chat_template = CHAT_TEMPLATES.get(architecture)
    dimensions = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    dimensions |= {
        "intermediate_size": 64,
        "num_key_value_heads": 2,
        "max_position_embeddings": 512,
    }
    dimensions |= {
        "vocab_size": len(tokenizer),
        "bos_token_id": 0,
        "eos_token_id": 1,
        "initializer_range": 0.3,
    }
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(architecture, **dimensions | overrides)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    if architecture in ("llama", "mistral"):  # DeepSeek enables its BOS token only in this file
        settings = json.loads((file := directory / "tokenizer_config.json").read_text())
        file.write_text(json.dumps(settings | {"add_bos_token": True, "add_eos_token": False}))


def build_multimodal_config(name):
    """Return the config of a tiny vision-language model of the type `name`."""
    import transformers

    if name == "gemma3":
        return transformers.Gemma3Config(
            text_config=TEXT_CONFIG, vision_config=VISION_CONFIG, mm_tokens_per_image=4
        )
    if name == "qwen2_5_vl":
        rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "rope_theta": 1e4}
        vision = {
            "depth": 1,
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_heads": 4,
            "out_hidden_size": 32,
        }
        return transformers.Qwen2_5_VLConfig(
            text_config=TEXT_CONFIG | {"rope_parameters": rope}, vision_config=vision
        )
    text, vision = {"llava": ("llama", "clip_vision_model"), "mistral3": ("mistral", "pixtral")}[
        name
    ]
    return transformers.AutoConfig.for_model(
        name,
        text_config=TEXT_CONFIG | {"model_type": text},
        vision_config=VISION_CONFIG | {"model_type": vision},
    )
