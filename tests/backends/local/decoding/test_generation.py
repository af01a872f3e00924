"""Prompts and replies. The paper's three architectures run as tiny random models."""

import pytest

from mathsim_utils import MathsimError, grade, load_solver
from mathsim_utils.backends.generation_config import (
    GenerationConfig,
    get_generation_config,
    get_preset_models,
)
from mathsim_utils.backends.local.decoding.generation import encode_prompt
from mathsim_utils.backends.local.loading import load_tokenizer
from mathsim_utils.backends.local.model_spec import identify_model

PAPER_MODELS = dict(zip(("qwen2", "llama", "mistral"), get_preset_models("paper"), strict=True))


@pytest.mark.parametrize("architecture", PAPER_MODELS)
def test_encode_prompt_gives_the_papers_prompts(make_tiny_model, architecture):
    tokenizer = load_tokenizer(identify_model(str(make_tiny_model(architecture))))
    config = get_generation_config(PAPER_MODELS[architecture])
    instruction = r"Please reason step by step, and put your final answer within \boxed{}."
    expected = {
        "qwen2": f"<|im_start|>system\n{instruction}<|im_end|>\n"
        f"<|im_start|>user\nA {{b}}?<|im_end|>\n<|im_start|>assistant\n",
        "llama": f"<s>User: A {{b}}?\n{instruction}\n\nAssistant:",
        "mistral": f"<s>[INST] A {{b}}?\n{instruction}[/INST]",
    }
    assert (
        tokenizer.decode(encode_prompt(tokenizer, config.build_request("A {b}?")))
        == expected[architecture]
    )
    assert config.max_new_tokens == (1024 if architecture == "llama" else 2048)


def test_encode_prompt_fixes_the_date_in_a_template(make_tiny_model):
    tokenizer = load_tokenizer(identify_model(str(make_tiny_model("llama"))))
    # Llama 3.2's template asks whether the function exists, and SmolLM3's just calls it.
    tokenizer.chat_template = (
        '{%- if strftime_now is defined %}{%- set day = strftime_now("%d %b %Y") %}{%- endif %}'
        '{{ day }}; {{ strftime_now("%d %B %Y") }}; {{ strftime_now("%Y-%m-%d %H:%M") }}'
        "; {{ messages[0].content }}"
    )
    prompt = tokenizer.decode(
        encode_prompt(tokenizer, GenerationConfig("{problem}").build_request("A die."))
    )
    assert prompt == "15 Dec 2025; 15 December 2025; 2025-12-15 00:00; A die."


def test_template_options_select_thinking_and_its_budget(copy_tiny_model, make_tiny_model, builtin):
    directory = copy_tiny_model("qwen2")
    template = directory / "chat_template.jinja"
    template.write_text(template.read_text() + "{% if enable_thinking %}<think>\n{% endif %}")

    def generate_text(**options):
        solver = load_solver(directory, max_new_tokens=3, request={"chat_template_kwargs": options})
        return solver.solve(builtin.problems[:1])[0].reply.text

    thinking_text = generate_text(enable_thinking=True)
    assert thinking_text.startswith("<think>")
    assert "<think>" not in generate_text(enable_thinking=False)
    assert grade(rf"{thinking_text} \boxed{{1}}.", 1, "length").outcome == "cut off"
    with pytest.raises(MathsimError, match="option 'enable_thought'"):
        generate_text(enable_thought=True)

    def get_config(model, **options):
        return load_solver(model, **options).generation_config

    no_thinking = {"chat_template_kwargs": {"enable_thinking": False}}
    assert get_config(directory).max_new_tokens == 8192
    assert get_config(directory, request=no_thinking).max_new_tokens == 1024
    assert get_config(directory, request=no_thinking).record["options"] == no_thinking
    assert get_config(make_tiny_model("qwen2")).max_new_tokens == 1024
