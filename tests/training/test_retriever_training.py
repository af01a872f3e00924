import json
import shutil
import subprocess
import sys
from itertools import count, islice
from random import Random

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer

from mathsim_utils import Cosine, MathsimError, hidden_states, load_dataset, rank_partners, similar
from mathsim_utils.backends.local.packed_retriever import pack_retriever, unpack_retriever
from mathsim_utils.cli import main
from mathsim_utils.core.settings import SENTENCE_MODEL
from mathsim_utils.data.split import draw_split
from mathsim_utils.data.training_sets import build_training_sets
from mathsim_utils.evaluate.retrieval.recall import estimate_recall
from mathsim_utils.training import loop, retriever_loss, retriever_training
from mathsim_utils.training.model_card import describe_redistribution, get_licence_terms
from mathsim_utils.training.training_record import TrainingRecord, read_record
from tests.support.jsonl import write_jsonl

STEPS = 40
QUESTIONS = ("all", "some", "none", "most")


@pytest.fixture(scope="module")
def dataset_paths(tmp_path_factory):
    """Two datasets in which one word gives the class and four are story. They share 100 texts."""
    directory, generator = tmp_path_factory.mktemp("data"), Random(0)
    nouns = ["red", "blue", "green", "pens", "hats", "cups", "eggs", "keys"]
    nouns += ["cats", "dogs", "cars", "maps", "bags", "beds", "fish", "toys"]
    words = [*nouns, *(f"{n}0" for n in range(10, 99))]
    rows = []
    for number in range(900):
        label, story = QUESTIONS[number % 4], " ".join(generator.sample(words, 4))
        rows.append({"text": f"{story}: probability of {label}?", "answer": 1, "archetype": label})
    return [
        write_jsonl(directory / "a.jsonl", rows[:500]),
        write_jsonl(directory / "b.jsonl", rows[400:]),
    ]


@pytest.fixture(scope="module")
def base_directory(tmp_path_factory):
    """A random encoder of one small layer."""
    directory = tmp_path_factory.mktemp("encoder")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SENTENCE_MODEL)
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = transformers.BertConfig(**shape, intermediate_size=64, max_position_embeddings=128)
    transformers.BertModel(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.fixture(scope="module")
def train(base_directory, dataset_paths):
    def run(output_directory, steps=STEPS):
        flags = ["--model", base_directory, "--out", output_directory]
        flags += [f"--dataset={path}" for path in dataset_paths]
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(retriever_training.LEARNING_RATES, "encoder", 1e-2)
            return main(["finetune", "--target=retrieval", f"--steps={steps}", *map(str, flags)])

    return run


@pytest.fixture(scope="module")
def trained_directory(train, tmp_path_factory):
    directory = tmp_path_factory.mktemp("retriever")
    assert train(directory) == 0
    return directory


def rank_with_model(model, path, seed=0):
    dataset = load_dataset(path)
    methods = {"model": Cosine(hidden_states(model, dataset).vectors())}
    return rank_partners(methods, [draw_split(dataset, seed)])


@pytest.mark.real_model
def test_train_retriever_learns_archetypes_and_saves_a_standalone_model(
    trained_directory, base_directory, dataset_paths
):
    program = (
        "import json, sys; from sentence_transformers import SentenceTransformer\n"
        "sys.modules['mathsim_utils'] = None\n"
        "print(SentenceTransformer(sys.argv[1]).encode(json.load(sys.stdin)).tolist())"
    )
    dataset = load_dataset(dataset_paths[0])
    command = [sys.executable, "-c", program, trained_directory]
    finetuned = json.loads(
        subprocess.check_output(command, input=json.dumps(dataset.texts), text=True)
    )
    pretrained = SentenceTransformer(str(base_directory)).encode(dataset.texts)
    recalls = [
        estimate_recall(rank_partners({"model": Cosine(vectors)}, [draw_split(dataset)]), 1).value
        for vectors in (pretrained, finetuned)
    ]
    assert recalls[1] > recalls[0] + 0.2


@pytest.mark.real_model
def test_train_retriever_excludes_what_any_dataset_holds_out(trained_directory, dataset_paths):
    record = read_record(trained_directory)
    for path in dataset_paths:
        split = draw_split(load_dataset(path))
        assert record.find_trained_ids(split.pool) and not record.count_leaked_problems(split)
        rank_with_model(trained_directory, path)
        with pytest.raises(MathsimError, match="was trained on"):
            rank_with_model(trained_directory, path, seed=1)


@pytest.mark.real_model
def test_render_model_card_names_the_data_without_quoting_it(trained_directory):
    card = (trained_directory / "README.md").read_text()
    assert "| a |" in card and "| b |" in card and "Check them before you share" in card
    assert "probability of" not in card and not (trained_directory / "unfinished").exists()


@pytest.mark.parametrize(
    ("names", "verdict"),
    [
        (["builtin-2", "gsm8k-train"], "may be shared"),
        (["builtin-2", "data/nlp4plp"], "Do not share"),
        (["mine/builtin-2.jsonl"], "unknown"),
    ],
)
def test_describe_redistribution_considers_every_dataset(names, verdict):
    details = {"datasets": [{"terms": get_licence_terms(name)} for name in names]}
    assert verdict in describe_redistribution(
        TrainingRecord("retrieval", SENTENCE_MODEL, "", "", 0, {}, details)
    )


@pytest.mark.real_model
def test_train_retriever_resumes_to_the_same_weights(
    train, trained_directory, tmp_path, monkeypatch, capsys
):
    compute_loss, steps = retriever_loss.ArchetypeLearner.compute_loss, count()

    def compute_loss_or_interrupt(self, batch):
        if next(steps) == 3:
            raise KeyboardInterrupt
        return compute_loss(self, batch)

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(retriever_loss.ArchetypeLearner, "compute_loss", compute_loss_or_interrupt)
    assert train(tmp_path) == 130
    monkeypatch.undo()
    with pytest.raises(MathsimError, match="is unfinished; repeat its"):
        similar("What is 2 + 2?", model=tmp_path)
    assert train(tmp_path, steps=41) == 1 and "other settings" in capsys.readouterr().err
    assert train(tmp_path) == 0 and "Resuming after step 3 " in capsys.readouterr().err
    resumed, expected = (
        load_file(directory / "model.safetensors") for directory in (tmp_path, trained_directory)
    )
    assert all(resumed[name].allclose(expected[name], atol=1e-5) for name in expected)
    record = read_record(tmp_path)
    record.details["fields"] = ["probability"]  # as an earlier release wrote it
    record.write(tmp_path)
    assert train(tmp_path) == 0 and "already trained" in capsys.readouterr().err


@pytest.mark.real_model
def test_train_retriever_rejects_a_directory_with_other_files(train, tmp_path, capsys):
    (tmp_path / "README.md").write_text("mine")
    assert train(tmp_path) == 1 and "choose another --out" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_build_training_sets_rejects_an_empty_pool(tmp_path):
    rows = [{"text": f"What is {n}0 squared?", "answer": 1, "archetype": n % 2} for n in range(9)]
    with pytest.raises(MathsimError, match="leaves 0 problems"):
        build_training_sets([str(write_jsonl(tmp_path / "few.jsonl", rows))], None, 0)


@pytest.mark.real_model
def test_finetune_all_trains_on_every_problem_and_forbids_scoring(
    make_tiny_model, dataset_paths, tmp_path, capsys
):
    """The base is a decoder here, of which only the lower layers are kept."""
    flags = [
        "--model",
        make_tiny_model("llama"),
        "--dataset",
        dataset_paths[0],
        "--steps=2",
        "--out",
        tmp_path,
    ]
    assert main(["finetune", "--target=retrieval", "--all", *map(str, flags)]) == 0
    assert "Score it" not in capsys.readouterr().out
    assert (
        len(read_record(tmp_path).find_trained_ids(load_dataset(dataset_paths[0]).problems)) == 500
    )
    assert "No problem was held out" in (tmp_path / "README.md").read_text()
    with pytest.raises(MathsimError, match="held nothing out"):
        rank_with_model(tmp_path, dataset_paths[0])
    expected = transformers.AutoConfig.from_pretrained(make_tiny_model("llama")).num_hidden_layers
    assert 0 < len(SentenceTransformer(str(tmp_path))[0].auto_model.layers) < expected
    assert main(["finetune", "--all"]) == 1 and "--target retrieval" in capsys.readouterr().err


def test_iter_chunks_yields_every_index_once_an_epoch():
    lengths = [Random(index).randrange(10, 90) for index in range(95)]
    chunks = islice(retriever_loss.iter_chunks(lengths, 10, Random(0)), 10)
    assert sorted(np.concatenate(list(chunks))) == list(range(95))


@pytest.mark.real_model
def test_pack_retriever_round_trips_approximately(trained_directory, base_directory, tmp_path):
    pack_retriever(trained_directory, tmp_path / "packed")
    unpack_retriever(tmp_path / "packed", tmp_path / "model")
    assert read_record(tmp_path / "model") == read_record(trained_directory)
    pretrained, finetuned, unpacked = (
        torch.nn.utils.parameters_to_vector(SentenceTransformer(str(directory))[0].parameters())
        for directory in (base_directory, trained_directory, tmp_path / "model")
    )
    assert 0 < (unpacked - finetuned).norm() < 0.3 * (finetuned - pretrained).norm()
    text = "red pens 10 20: probability of some?"
    vectors = [
        SentenceTransformer(str(directory)).encode(text)
        for directory in (trained_directory, tmp_path / "model")
    ]
    assert vectors[0] @ vectors[1] > 0.95


@pytest.mark.real_model
def test_similar_blends_a_trained_retrievers_cosine(trained_directory, dataset_paths, tmp_path):
    directory = shutil.copytree(trained_directory, tmp_path / "moved")
    query, *texts = load_dataset(dataset_paths[0]).texts[:13]
    (bank := tmp_path / "bank.txt").write_text("\n".join(texts))
    cosines = []
    for model in (str(directory), SENTENCE_MODEL):
        vectors = SentenceTransformer(model).encode([query, *texts], normalize_embeddings=True)
        cosines.append(vectors[1:] @ vectors[0])
    expected = dict(zip(texts, np.mean(cosines, axis=0).clip(0), strict=True))
    matches = similar(query, bank, k=len(texts), model=directory)
    assert {match.text: match.score for match in matches} == pytest.approx(expected, abs=0.02)
    assert matches[0].method == "retriever"


@pytest.mark.real_model
def test_finetune_trains_on_a_small_dataset_with_a_lower_test_size(
    base_directory, small_dataset_path, tmp_path, capsys
):
    rows = [json.loads(line) for line in small_dataset_path.read_text().splitlines()[:250]]
    path = write_jsonl(tmp_path / "few.jsonl", rows)
    command = ["finetune", "--target=retrieval", f"--dataset={path}", f"--out={tmp_path / 'model'}"]
    command.append(f"--model={base_directory}")
    assert main([*command, "--steps=1"]) == 1 and "--test-size N" in capsys.readouterr().err
    assert main([*command, "--steps=1", "--test-size=20"]) == 0
    assert "--test-size 20" in capsys.readouterr().out
    split = draw_split(load_dataset(path), test_size=20)
    record = read_record(tmp_path / "model")
    assert record.find_trained_ids(split.pool) and not record.find_trained_ids(split.queries)
