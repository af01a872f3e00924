"""Special tokens and chat templates, against transformers' documented routes."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

from mathsim_utils import MathsimError
from mathsim_utils.backends.embedding import get_embeddings
from mathsim_utils.backends.generation_config import (
    GenerationConfig,
)
from mathsim_utils.backends.local.decoding.generation import encode_prompt
from mathsim_utils.backends.local.loading import load_tokenizer
from mathsim_utils.backends.local.model_spec import identify_model
from mathsim_utils.core.settings import SENTENCE_MODEL
from mathsim_utils.study.study import Study
from tests.support.checkpoints import create_backend, get_overrides, transform_tensors, update_json
from tests.support.models import (
    SAMPLE_TEXTS,
    SMALL_MODEL,
    VISION_CONFIG,
)

STRING_TEMPLATE = "{% for m in messages %}USER: {{ m.content }} {% endfor %}ASSISTANT:"
PARTS_TEMPLATE = (
    "{% for m in messages %}USER: {% for part in m['content'] | selectattr('type', 'equalto', "
    "'text') %}{{ part['text'] + ' ' }}{% endfor %}{% endfor %}ASSISTANT:"
)
MIXED_TEMPLATE = (
    f"{{% if messages[0].content is string %}}{STRING_TEMPLATE}"
    f"{{% else %}}{PARTS_TEMPLATE}{{% endif %}}"
)
REQUEST = GenerationConfig(prompt="{problem}", max_new_tokens=4).build_request(SAMPLE_TEXTS[0])


@pytest.mark.parametrize("tokenizer_class", ["LlamaTokenizerFast", "PreTrainedTokenizerFast"])
@pytest.mark.parametrize(
    ("has_bos", "flags", "prefix", "suffix", "has_override"),
    [
        (False, {"add_bos_token": True, "add_eos_token": False}, [0], [], True),  # DeepSeekMath
        (True, {"add_bos_token": True, "add_eos_token": False}, [0], [], False),  # Mathstral
        (False, {"add_bos_token": False}, [], [], False),  # Qwen2.5
        (True, {}, [0], [], False),
        (True, {"add_bos_token": False}, [], [], True),
        (True, {"add_eos_token": True}, [0], [1], True),
    ],
)
def test_get_tokenizer_options_follows_the_tokenizer_config(
    tokenizer_class, has_bos, flags, prefix, suffix, has_override, copy_tiny_model, make_tiny_model
):
    directory = copy_tiny_model("qwen3")
    if has_bos:
        shutil.copy(make_tiny_model("mistral") / "tokenizer.json", directory)
    update_json(directory / "tokenizer_config.json", tokenizer_class=tokenizer_class, **flags)
    text_tokens = transformers.AutoTokenizer.from_pretrained(make_tiny_model("gpt2")).encode(
        SAMPLE_TEXTS[0]
    )
    assert (
        load_tokenizer(identify_model(str(directory))).encode(SAMPLE_TEXTS[0])
        == prefix + text_tokens + suffix
    )
    assert get_overrides(directory) == (["special tokens"] if has_override else [])


def test_get_tokenizer_options_survive_saving(copy_tiny_model):
    """Fine-tuning saves the tokenizer that it trained with."""
    directory = copy_tiny_model("llama")
    load_tokenizer(identify_model(str(directory))).save_pretrained(directory)
    assert transformers.AutoTokenizer.from_pretrained(directory).encode(SAMPLE_TEXTS[0])[0] == 0
    assert not get_overrides(directory)


@pytest.mark.parametrize(
    ("file", "template", "has_override"),
    [
        ("chat_template.json", PARTS_TEMPLATE, True),
        ("chat_template.json", "{{ bos_token }}" + STRING_TEMPLATE, True),
        ("processor_config.json", PARTS_TEMPLATE, True),
        ("chat_template.jinja", "{{ bos_token }}" + PARTS_TEMPLATE, True),
        ("chat_template.jinja", MIXED_TEMPLATE, True),  # the processor adds its BOS token
        ("chat_template.jinja", "{{ bos_token }}" + MIXED_TEMPLATE, False),
    ],
    ids=range(6),
)
def test_encode_prompt_matches_a_wrappers_processor(file, template, has_override, save_wrapper):
    directory = save_wrapper("llava")
    images = {"image_processor_type": "CLIPImageProcessor", "processor_class": "LlavaProcessor"}
    update_json(directory / "preprocessor_config.json", **images)
    update_json(directory / "processor_config.json", patch_size=VISION_CONFIG["patch_size"])
    if file.endswith(".jinja"):
        (directory / file).write_text(template)
    else:
        update_json(directory / file, chat_template=template)
        update_json(
            directory / "tokenizer_config.json", chat_template="The processor's comes first."
        )
    content = (
        SAMPLE_TEXTS[0]
        if template.endswith(STRING_TEMPLATE)
        else [{"type": "text", "text": SAMPLE_TEXTS[0]}]
    )
    processor = transformers.AutoProcessor.from_pretrained(directory)
    prompt = processor.apply_chat_template([{"role": "user", "content": content}])
    [expected] = processor(text=prompt, add_special_tokens="bos_token" not in template)["input_ids"]
    if content != SAMPLE_TEXTS[0]:  # the processor itself tokenizes parts alone
        chat = [{"role": "user", "content": content}]
        assert processor.apply_chat_template(chat, tokenize=True) == [expected]
    tokenizer = load_tokenizer(model := identify_model(str(directory)))
    assert encode_prompt(tokenizer, REQUEST, model.is_wrapper) == expected
    assert tokenizer.decode(expected) == f"<s>USER: {SAMPLE_TEXTS[0]} ASSISTANT:"
    assert get_overrides(directory) == (["chat template"] if has_override else [])


def test_chat_template_is_found_in_any_file(copy_tiny_model):
    directory = copy_tiny_model("gpt2")

    def render_prompt():
        tokenizer = load_tokenizer(identify_model(str(directory)))
        return tokenizer.decode(encode_prompt(tokenizer, REQUEST))

    update_json(directory / "chat_template.json", chat_template=PARTS_TEMPLATE)
    assert render_prompt() == f"USER: {SAMPLE_TEXTS[0]} ASSISTANT:" and get_overrides(
        directory
    ) == ["chat template"]
    named = [
        {"name": "tool_use", "template": ""},
        {"name": "default", "template": f"A{STRING_TEMPLATE}"},
    ]
    update_json(directory / "tokenizer_config.json", chat_template=named)
    assert render_prompt() == f"AUSER: {SAMPLE_TEXTS[0]} ASSISTANT:" and not get_overrides(
        directory
    )


def test_encode_prompt_rejects_a_template_that_omits_the_problem(copy_tiny_model):
    directory = copy_tiny_model("gpt2")
    (directory / "chat_template.jinja").write_text(STRING_TEMPLATE.replace("m.content", "m.value"))
    with pytest.raises(MathsimError, match="omits the problem's text"):
        list(create_backend(directory).generate_replies([REQUEST]))
    (directory / "chat_template.jinja").write_text(
        STRING_TEMPLATE.replace("m.content", "m.content | trim")
    )
    assert (
        len(
            list(
                create_backend(directory).generate_replies(
                    [GenerationConfig().build_request("A die. \n")]
                )
            )
        )
        == 1
    )


@pytest.mark.parametrize("adds_eos", [False, True], ids=["Qwen3-Embedding", "e5-mistral"])
def test_identify_model_treats_a_causal_model_with_modules_as_an_embedder(
    adds_eos, copy_tiny_model
):
    directory = copy_tiny_model("qwen3")
    transform_tensors(  # with no head, and no "model." in the names
        directory,
        lambda tensors: {
            n.removeprefix("model."): t for n, t in tensors.items() if "head" not in n
        },
    )
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    entries = [
        {
            "idx": index,
            "name": str(index),
            "path": path,
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, (path, kind) in enumerate(modules)
    ]
    (directory / "modules.json").write_text(json.dumps(entries))
    (directory / "1_Pooling").mkdir()
    pooling = {"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}
    update_json(directory / "1_Pooling/config.json", word_embedding_dimension=32, **pooling)
    update_json(directory / "tokenizer_config.json", pad_token="</s>", add_eos_token=adds_eos)
    (directory / "chat_template.jinja").write_text(STRING_TEMPLATE)

    study = Study.from_parameters({"model": directory, "dataset": "builtin", "dtype": "float32"})
    base_model = transformers.AutoModel.from_pretrained(directory)
    assert (
        study.inputs.base_solver is None
        and study.inputs.local_backend.model.parameters == base_model.num_parameters()
    )
    assert "embedder" in get_overrides(directory)
    problem = study.dataset.problems[0]
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, add_eos_token=adds_eos)
    with torch.no_grad():
        expected = base_model(torch.tensor([tokenizer.encode(problem.text)])).last_hidden_state[
            0, -1
        ]
    embeddings = get_embeddings(study.inputs.local_backend, [problem.text])
    assert embeddings.states("last")[0, -1] == pytest.approx(expected.numpy(), abs=1e-4)
    reference = SentenceTransformer(str(directory), processor_kwargs={"add_eos_token": adds_eos})
    assert embeddings.get_default_vectors()[0] == pytest.approx(
        reference.encode(problem.text), abs=1e-4
    )
    assert embeddings.get_default_vectors()[0] == pytest.approx(expected.numpy(), abs=1e-4)


@pytest.mark.real_model
def test_identity_is_stable_and_needs_no_torch(make_tiny_model):
    names = [SMALL_MODEL, SENTENCE_MODEL, "google/flan-t5-small", str(make_tiny_model("mistral"))]
    for name in names:
        assert create_backend(name).identity == {
            "revision": identify_model(name).revision,
            "dtype": "float32",
        }
    deepseek = create_backend(make_tiny_model("llama"))
    assert deepseek.identity["corrections"] == ["special tokens"]
    assert deepseek.matches_identity(deepseek.identity)
    assert not deepseek.matches_identity({"revision": deepseek.model.revision, "dtype": "float32"})
    program = """
import sys
from mathsim_utils.backends.local.backend import LocalBackend
for name in sys.argv[1:]:
    LocalBackend.from_model(name, "cpu", "float32").identity
assert "torch" not in sys.modules and "transformers" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, *names, make_tiny_model("llama")], check=True)
