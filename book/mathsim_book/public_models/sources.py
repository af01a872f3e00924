"""The models of each public log, and the family of each model."""

from collections.abc import Iterable, Mapping

import pandas as pd

# Each name is that of a file in ZeroEval's result_dirs/gsm. Athene-70B is a fine-tuned Llama 3.
ZEROEVAL_FAMILIES = {
    "Claude": (
        "claude-3-5-haiku-20241022",
        "claude-3-5-sonnet-20240620",
        "claude-3-5-sonnet-20241022",
        "claude-3-haiku-20240307",
        "claude-3-opus-20240229",
        "claude-3-sonnet-20240229",
    ),
    "Command": ("command-r", "command-r-plus"),
    "DeepSeek": ("DeepSeek-Coder-V2-0724", "deepseek-chat", "deepseek-coder", "deepseek-v2.5-0908"),
    "Gemini": ("gemini-1.5-flash", "gemini-1.5-pro", "gemini-1.5-pro-exp-0801"),
    "Gemma": ("gemma-2-27b-it@together", "gemma-2-2b-it", "gemma-2-9b-it"),
    "GPT": (
        "gpt-3.5-turbo-0125",
        "gpt-4o-2024-05-13",
        "gpt-4o-2024-08-06",
        "gpt-4o-mini-2024-07-18",
        "o1-mini-2024-09-12",
    ),
    "Llama": (
        "Athene-70B",
        "Llama-3.1-405B-Inst@sambanova",
        "Llama-3.1-405B-Instruct-Turbo",
        "Meta-Llama-3-70B-Instruct",
        "Meta-Llama-3-8B-Instruct",
        "Meta-Llama-3.1-405B-Instruct@hyperbolic",
        "Meta-Llama-3.1-70B-Instruct",
        "Meta-Llama-3.1-8B-Instruct",
    ),
    "Mistral": ("Mistral-Large-2", "Mistral-Nemo-Instruct-2407", "Mixtral-8x7B-Instruct-v0.1"),
    "Phi": ("Phi-3.5-mini-instruct",),
    "Qwen": ("Qwen2-72B-Instruct", "Qwen2-7B-Instruct"),
    "Reka": ("reka-core-20240501", "reka-flash-20240226"),
    "Yi": ("Yi-1.5-34B-Chat", "Yi-1.5-9B-Chat", "yi-large", "yi-large-preview"),
}
HOSTS = [model for model in ZEROEVAL_FAMILIES["Llama"] if "405B" in model]  # one model's three

# In percent, as ZeroEval's own grader scored these replies.
ZEROEVAL_ACCURACY = {
    "claude-3-5-sonnet-20241022": 96.66,
    "gpt-4o-2024-08-06": 96.21,
    "Mistral-Large-2": 95.53,
    "Qwen2-7B-Instruct": 80.06,
    "Meta-Llama-3-8B-Instruct": 78.47,
}

GSM_PLUS_FAMILIES = {
    "Abel": ("abel_7b", "abel_13b", "abel_70b"),
    "GPT": ("gpt-3.5-turbo", "gpt4"),
    "MetaMath": ("metamath_7b", "metamath_13b", "metamath_70b"),
}

QWEN, DEEPSEEK, DEEPSEEK_RL = PAPER_MODELS = (
    "Qwen2.5-Math-7B-Instruct",
    "deepseek-math-7b-instruct",
    "deepseek-math-7b-rl",
)

# For each family, the names of each model with reasoning on and with reasoning off.
_QWEN_SIZES = {
    "Qwen3": ("0.6B", "1.7B", "4B", "8B", "14B", "32B"),
    "Qwen3.5": ("0.8B", "4B", "9B", "27B"),
}
REASONING_PAIRS = {
    family: [(f"{family}-{size}", f"{family}-{size} (reasoning off)") for size in sizes]
    for family, sizes in _QWEN_SIZES.items()
} | {
    "Granite": [
        (f"{model} (reasoning on)", f"{model} (reasoning off)")
        for model in ("granite-3.2-2b-instruct", "granite-3.2-8b-instruct")
    ]
}

# The families are those of the log's own column `family`.
TEMPLATE_FAMILIES = {
    "Apertus": ("Apertus-8B-Instruct-2509", "Apertus-70B-Instruct-2509"),
    "EuroLLM": ("EuroLLM-1.7B-Instruct", "EuroLLM-9B-Instruct-2512", "EuroLLM-22B-Instruct-2512"),
    "Gemma 3": tuple(f"gemma-3-{size}b-it" for size in (1, 4, 12, 27)),
    "OLMo 2": (
        "OLMo-2-0425-1B-Instruct",
        "OLMo-2-1124-7B-Instruct",
        "OLMo-2-1124-13B-Instruct",
        "OLMo-2-0325-32B-Instruct",
    ),
    "OLMo 3": (
        "Olmo-3-7B-Instruct",
        "Olmo-3-7B-Think (reasoning on)",
        "Olmo-3.1-32B-Instruct",
        "Olmo-3-32B-Think (reasoning on)",
    ),
    "Qwen2.5": tuple(f"Qwen2.5-{size}B-Instruct" for size in (0.5, 1.5, 3, 7, 14, 32, 72)),
} | {
    family: tuple(model for pair in pairs for model in pair)
    for family, pairs in REASONING_PAIRS.items()
}


def index_by_model(families: Mapping[str, Iterable[str]]) -> pd.Series:
    """Return each model's family, indexed by the model's name."""
    return pd.Series({model: family for family, models in families.items() for model in models})
