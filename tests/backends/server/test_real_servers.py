"""`ServerBackend` against `transformers serve`, and llama-server and Ollama if on the PATH."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from mathsim_utils import MathsimError, grade_replies, load_solver
from mathsim_utils.backends.base import Request
from mathsim_utils.backends.embedding import get_embedding_identity, get_embeddings
from mathsim_utils.backends.generation import get_replies
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.server import fingerprint
from mathsim_utils.backends.server.backend import ServerBackend
from mathsim_utils.core.problems import Problem
from tests.support.jsonl import write_jsonl
from tests.support.models import SMALL_MODEL
from tests.support.runs import run_solving_phase

pytestmark = [pytest.mark.server, pytest.mark.real_model]

needs_llama_server, needs_ollama = (
    pytest.mark.skipif(not shutil.which(name), reason=f"needs {name} on the PATH; see .ci/run")
    for name in ("llama-server", "ollama")
)

# It opens the thinking in the prompt, as DeepSeek-R1's does.
THINKING_TEMPLATE = """{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>
{{ m.reasoning_content }}
</think>

{% endif %}{{ m.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
<think>
{% endif %}"""


def write_gguf(path, layer=None, context=8192, embeds=False):
    """Write SmolLM2-135M in float16 or, for speed, a model that has only its layer `layer`."""
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    def read_json(name):
        with open(hf_hub_download(SMALL_MODEL, name), "rb") as file:
            return json.load(file)

    config, tokenizer = read_json("config.json"), read_json("tokenizer.json")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"] if layer is None else 1)
    writer.add_context_length(context)
    if embeds:
        writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    merges = [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(merges)
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(read_json("tokenizer_config.json")["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(SMALL_MODEL, "model.safetensors")).items():
        if layer is not None and ".layers." in name:
            if f".{layer}." not in name:
                continue
            name = name.replace(f".{layer}.", ".0.")
        if count := heads.get(name.split(".")[-2]):  # llama.cpp pairs the rotary features otherwise
            tensor = (
                tensor.view(count, 2, -1, tensor.shape[1]).transpose(1, 2).reshape(tensor.shape)
            )
        tensor = tensor.half() if tensor.ndim == 2 else tensor.float()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture(scope="module")
def get_gguf(tmp_path_factory):
    directory = tmp_path_factory.mktemp("private-checkpoints")

    def get_path(**shape):
        path = directory / ("-".join(f"{name}{value}" for name, value in shape.items()) + "m.gguf")
        return path if path.exists() else write_gguf(path, **shape)

    yield get_path
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def url(port, empty_cache, monkeypatch):
    monkeypatch.setattr(fingerprint, "PROBE_TOKENS", 2)  # a shorter fingerprint, for speed
    monkeypatch.setattr(fingerprint, "PROBE_TEXTS", fingerprint.PROBE_TEXTS[:1])
    return f"http://127.0.0.1:{port}/v1"


@pytest.fixture
def run_parameters(url, tmp_path):
    rows = [{"id": "sum", "text": "What is 2 plus 2?", "answer": 4}]
    parameters = {"model": "m", "endpoint": url, "max_new_tokens": 3, "out": tmp_path / "runs"}
    return parameters | {"dataset": write_jsonl(tmp_path / "sum.jsonl", rows)}


@contextmanager
def start_server(command, port, environment=None, health_path="v1/models"):
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [*map(str, command)]
    with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as process:
        try:
            for _ in range(1800):
                assert process.poll() is None, f"{command[0]} did not start"
                with suppress(httpx2.TransportError):
                    if httpx2.get(f"http://127.0.0.1:{port}/{health_path}").is_success:
                        break
                time.sleep(0.1)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Ollama has a process for each model


def start_llama_server(path, port, *flags):
    command = ["llama-server", "-m", path, "--alias", "m", "--host", "127.0.0.1", "--port", port]
    return start_server([*command, "--threads", 1, "--ctx-size", 512, "--no-warmup", *flags], port)


@pytest.fixture
def create_ollama_model(port, tmp_path):
    """Start Ollama, and yield a function that creates the model "m"."""
    (home := tmp_path / "ollama").mkdir()
    environment = os.environ | {
        "HOME": str(home),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }

    def create_model(path, **parameters):
        lines = [f"FROM {path}", "PARAMETER num_thread 1"]
        lines += [f"PARAMETER {name} {value}" for name, value in parameters.items()]
        (home / "Modelfile").write_text("\n".join(lines))
        command = ["ollama", "create", "m"]
        subprocess.run(command, cwd=home, env=environment, check=True, capture_output=True)

    with start_server(["ollama", "serve"], port, environment):
        yield create_model
    shutil.rmtree(home)


def request_reply(url, text="Count the sheep.", max_new_tokens=12, **fields):
    request = Request([{"role": "user", "content": text}], max_new_tokens, **fields)
    return get_replies(ServerBackend(url, "m"), [request])[0]


def embed_texts(url, texts):
    return get_embeddings(ServerBackend(url, "m"), texts).get_default_vectors().tolist()


def matches_stored_identity(url, identity):
    return ServerBackend(url, "m").matches_identity(json.loads(json.dumps(identity)))


def test_transformers_serve_resumes_after_a_kill(port, url, capsys, monkeypatch):
    config = GenerationConfig(max_new_tokens=6)
    requests = [config.build_request(f"What is {number} plus 4?") for number in range(6)]
    backend = ServerBackend(url, SMALL_MODEL, concurrency=1)
    command = [Path(sys.executable).with_name("transformers"), "serve", SMALL_MODEL]
    command += ["--host", "127.0.0.1", "--port", port, "--device", "cpu", "--dtype", "float32"]
    create_completion = ServerBackend._create_completion

    def kill_before_third_request(self, request):
        if request == requests[2]:
            process.kill()
            process.wait()
        return create_completion(self, request)

    with (
        start_server(command, port, health_path="health") as process,
        monkeypatch.context() as patch,
        pytest.raises(MathsimError, match="after 2 of 6"),
    ):
        patch.setattr(ServerBackend, "_create_completion", kill_before_third_request)
        get_replies(backend, requests)
    with start_server(command, port, health_path="health"):
        actual = get_replies(backend, requests)
    assert "2 stored, 4 to generate" in capsys.readouterr().err
    expected = get_replies(LocalBackend.from_model(SMALL_MODEL, "cpu", "float32"), requests)
    assert [(reply.text.strip(), reply.finish) for reply in actual] == [
        (reply.text.strip(), reply.finish) for reply in expected
    ]


@needs_llama_server
def test_llama_server_swap_at_the_same_path_is_detected(
    get_gguf, port, url, run_parameters, tmp_path, capsys
):
    def get_results():
        run = run_solving_phase(run_parameters | {"embeddings_endpoint": url})
        return run.directory, request_reply(url).text, embed_texts(url, ["Two sheep."])

    results, identities, matches, path = [], [], [], tmp_path / "private.gguf"
    for layer in (0, 29, 0):
        capsys.readouterr()
        path.unlink(missing_ok=True)
        path.hardlink_to(get_gguf(layer=layer))
        with start_llama_server(path, port, "--embeddings", "--pooling", "mean"):
            results.append(get_results())
            backend = ServerBackend(url, "m")
            identities = identities or [backend.identity, get_embedding_identity(backend)]
            matches.append([matches_stored_identity(url, identity) for identity in identities])
    path.unlink()
    original, swapped, restored = results
    assert all(first != second for first, second in zip(original, swapped, strict=True))
    assert matches == [[True, True], [False, False], [True, True]]
    assert restored == original and "1 stored, 0 to generate" in capsys.readouterr().err
    assert get_results() == original  # the server is down
    assert b"private" not in (tmp_path / "cache" / "cache.sqlite").read_bytes()


@needs_llama_server
def test_llama_server_is_rejected_if_a_vector_depends_on_its_batch(get_gguf, port, empty_cache):
    with (
        start_llama_server(get_gguf(), port, "--embeddings", "--pooling", "mean", "-np", 4),
        pytest.raises(MathsimError, match="--kv-unified"),
    ):
        embed_texts(f"http://127.0.0.1:{port}/v1", ["One text.", "And another, which is longer."])


@needs_ollama
def test_ollama_swap_under_the_same_name_is_detected(
    get_gguf, create_ollama_model, url, run_parameters, capsys
):
    results, identity, matches = [], None, []
    for layer in (0, 29, 0):
        capsys.readouterr()
        create_ollama_model(get_gguf(layer=layer))
        results.append((run_solving_phase(run_parameters).directory, request_reply(url).text))
        identity = identity or ServerBackend(url, "m").identity
        matches.append(matches_stored_identity(url, identity))
    original, swapped, restored = results
    assert all(first != second for first, second in zip(original, swapped, strict=True))
    assert restored == original and "1 stored, 0 to generate" in capsys.readouterr().err
    assert matches == [True, False, True]


def request_greedy_and_sampled_texts(url):
    return [request_reply(url, temperature=temperature, seed=1).text for temperature in (0, 1)]


@needs_llama_server
def test_llama_server_sampling_defaults_are_overridden(get_gguf, port, url, monkeypatch):
    defaults = ["--top-k", 1, "--top-p", 0.1, "--min-p", 0.9, "--typical", 0.1, "--mirostat", 2]
    defaults += ["--presence-penalty", 50, "--repeat-penalty", 9, "--dry-multiplier", 9]
    texts = []
    for index, flags in enumerate([[], defaults]):
        monkeypatch.setenv("MATHSIM_CACHE", f"{os.environ['MATHSIM_CACHE']}{index}")
        with start_llama_server(get_gguf(layer=29), port, *flags):
            texts.append(request_greedy_and_sampled_texts(url))
            assert not ServerBackend(url, "m").identity["sampling"]["refused"]
    assert texts[0] == texts[1] and len(set(texts[0])) == 2


@needs_ollama
def test_ollama_sampling_defaults_and_context_are_overridden(get_gguf, create_ollama_model, url):
    defaults = {"top_k": 1, "top_p": 0.1, "min_p": 0.9, "presence_penalty": 50, "repeat_penalty": 9}
    texts = []
    for parameters in ({}, defaults | {"num_ctx": 16}):
        create_ollama_model(get_gguf(layer=29), **parameters)
        short_prompt_texts = request_greedy_and_sampled_texts(url)
        texts.append([*short_prompt_texts, request_reply(url, "Count the sheep. " * 40).text])
    assert texts[0] == texts[1] and len(set(texts[0][:2])) == 2


@needs_ollama
def test_ollama_drops_no_prompt_at_the_context_limit(get_gguf, create_ollama_model, url):
    create_ollama_model(get_gguf(layer=29, context=256))
    reply = request_reply(url, "sheep " * 220, max_new_tokens=100, temperature=2, seed=1)
    assert reply.finish == "length" and reply.tokens < 40
    assert request_reply(url, "sheep " * 300).finish == "failed"


@needs_ollama
def test_ollama_truncates_no_text_that_it_embeds(get_gguf, create_ollama_model, url):
    create_ollama_model(get_gguf(layer=29, context=256, embeds=True), num_ctx=16)
    first, second = embed_texts(url, ["sheep " * 50 + suffix for suffix in "ab"])
    assert first != second
    assert matches_stored_identity(url, get_embedding_identity(ServerBackend(url, "m")))
    with pytest.raises(MathsimError, match="refuses to embed 'sheep"):
        embed_texts(url, ["sheep " * 300])


@needs_llama_server
def test_llama_server_context_shift_stops_the_run(get_gguf, port, url):
    with (
        start_llama_server(get_gguf(layer=29), port, "--ctx-size", 256, "--context-shift"),
        pytest.raises(MathsimError, match="without --context-shift"),
    ):
        request_reply(url, "sheep " * 200, max_new_tokens=60, options={"ignore_eos": True})


def solve_and_force(url, **options):
    solver = load_solver("m", endpoint=url, **options)
    [truncated] = grade_replies(solver.solve([Problem("sum", "What is 2 plus 2?", "4", ())]))
    [forced] = grade_replies(solver.force_answers([truncated]))
    return truncated.reply, (truncated.grade.outcome, forced.grade.outcome)


@needs_llama_server
def test_llama_server_continues_a_forced_answer(get_gguf, port, url):
    with start_llama_server(get_gguf(), port):
        _, outcomes = solve_and_force(url, max_new_tokens=3)
    assert outcomes == ("cut off", "correct")


@needs_llama_server
@pytest.mark.parametrize("reasoning_format", ["deepseek", "none"])
def test_llama_server_thinking_gets_the_larger_budget(
    reasoning_format, get_gguf, port, url, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("mathsim_utils.backends.generation_config.DEFAULT_MAX_NEW_TOKENS", 2)
    monkeypatch.setattr("mathsim_utils.study.backend_factory.THINKING_MAX_NEW_TOKENS", 5)
    (template := tmp_path / "thinking.jinja").write_text(THINKING_TEMPLATE)
    flags = ["--chat-template-file", template, "--reasoning-format", reasoning_format]
    with start_llama_server(get_gguf(), port, *flags):
        reply, outcomes = solve_and_force(url)
    assert outcomes == ("cut off", "correct")
    assert reply.tokens == 5 and bool(reply.reasoning) == (reasoning_format == "deepseek")
    assert "spends its budget of 5 tokens on thinking" in capsys.readouterr().err
