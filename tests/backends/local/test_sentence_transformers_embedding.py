"""Embeddings of sentence-transformers models, against the library's own."""

import json
import shutil

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from mathsim_utils import Cosine, MathsimError, rank_partners
from mathsim_utils.backends.embedding import get_embedding_identity
from mathsim_utils.backends.local.loading import load_tokenizer
from mathsim_utils.backends.local.model_spec import identify_model
from mathsim_utils.core.settings import SENTENCE_MODEL
from mathsim_utils.study.inputs import load_inputs
from mathsim_utils.study.provenance import build_manifest
from mathsim_utils.study.study import Study
from tests.support.jsonl import write_jsonl
from tests.support.models import (
    BASE_CONFIG,
    SMALL_MODEL,
)


@pytest.fixture(scope="module")
def few_problems_path(builtin, tmp_path_factory):
    groups = [*builtin.by_archetype.values()][:12]
    rows = [builtin.problems[index].as_row() for group in groups for index in group[:2]]
    return write_jsonl(tmp_path_factory.mktemp("few") / "few.jsonl", rows)


@pytest.fixture(scope="module")
def tiny_embedder(tmp_path_factory):
    directory, body = tmp_path_factory.mktemp("embedder"), tmp_path_factory.mktemp("bert")
    load_tokenizer(identify_model(SENTENCE_MODEL)).save_pretrained(body)
    transformers.BertModel(transformers.BertConfig(**BASE_CONFIG)).save_pretrained(body)
    parts = [modules.Transformer(str(body)), modules.Pooling(32, "mean")]
    SentenceTransformer(modules=parts).save(str(directory))
    return directory


@pytest.fixture(scope="module")
def dense_embedder(tmp_path_factory):
    directory, body = (
        tmp_path_factory.mktemp("dense"),
        modules.Transformer(SENTENCE_MODEL, max_seq_length=40),
    )
    torch.manual_seed(0)
    parts = [body, modules.Pooling(384, "cls"), modules.Dense(384, 16), modules.Normalize()]
    SentenceTransformer(modules=parts, prompts={"query": "Find: ", "document": "Stored: "}).save(
        str(directory)
    )
    return directory


@pytest.mark.real_model
@pytest.mark.parametrize("name", [SENTENCE_MODEL, "intfloat/e5-small-v2", "dense"])
def test_embed_with_sentence_model_ranks_as_the_library_does(name, few_problems_path, request):
    name = str(request.getfixturevalue("dense_embedder")) if name == "dense" else name
    study, reference = (
        Study.from_parameters({"model": name, "dataset": few_problems_path, "dtype": "float32"}),
        SentenceTransformer(name),
    )
    states, split = study.states, study.split
    queries, kb = split.problems(split.test), split.problems(split.kb)
    prompt = "query: " if "e5" in name else None  # prescribed, but not in its files
    scores = reference.similarity(
        reference.encode_query([problem.text for problem in queries], prompt=prompt),
        reference.encode_document([problem.text for problem in kb], prompt=prompt),
    )
    expected = [[kb[index].id for index in row[:10]] for row in scores.argsort(descending=True)]
    assert list(rank_partners({"model": Cosine(states.vectors())}, [split])["top"]) == expected
    assert (
        bool(states.embeddings.truncated_indices) == (reference.max_seq_length == 40)
        and states.has_layers
    )


@pytest.mark.real_model
@pytest.mark.parametrize(
    "prompts, default, expected",
    [
        ({"query": "find ", "passage": "stored "}, None, ("find ", "stored ")),
        ({"query": "find ", "document": "", "passage": "stored "}, None, ("find ", "stored ")),
        ({"sts": "compare "}, "sts", ("compare ", "compare ")),
        ({"query": "find ", "sts": "compare "}, "sts", ("find ", "compare ")),
        ({"sts": "compare "}, None, ("", "")),
    ],
)
def test_embed_with_sentence_model_applies_passage_and_default_prompts(
    prompts, default, expected, tiny_embedder, few_problems_path, tmp_path
):
    directory = shutil.copytree(tiny_embedder, tmp_path / "model")
    settings = {"prompts": prompts, "default_prompt_name": default}
    (directory / "config_sentence_transformers.json").write_text(json.dumps(settings))
    study = Study.from_parameters(
        {"model": directory, "dataset": few_problems_path, "dtype": "float32"}
    )
    problems, unprompted = study.dataset.problems[:2], SentenceTransformer(str(tiny_embedder))
    embeddings = study.states.embed([problem.text for problem in problems])
    for actual, prompt in zip(
        (embeddings.get_default_vectors(), embeddings.get_document_vectors()), expected, strict=True
    ):
        assert actual == pytest.approx(
            unprompted.encode([prompt + problem.text for problem in problems]), abs=1e-4
        )


@pytest.mark.real_model
@pytest.mark.parametrize("is_declared", [True, False])
def test_recipe_prefix_changes_the_vectors_and_the_identity(
    is_declared, tiny_embedder, few_problems_path, tmp_path
):
    directory = shutil.copytree(tiny_embedder, tmp_path / "model")
    if not is_declared:
        (directory / "modules.json").unlink()
    recipes = tmp_path / "recipes.toml"
    recipes.write_text(f"[models.'{directory}']\nquery_prefix = 'find '")
    parameters = {"model": directory, "dataset": few_problems_path, "dtype": "float32"}
    unprefixed, prefixed = (
        Study.from_parameters(parameters),
        Study.from_parameters(parameters | {"recipes": recipes}),
    )
    problems = unprefixed.dataset.problems[:2]
    unprefixed_embeddings, prefixed_embeddings = (
        study.states.embed([problem.text for problem in problems])
        for study in (unprefixed, prefixed)
    )
    expected = SentenceTransformer(str(tiny_embedder)).encode(
        [f"find {problem.text}" for problem in problems]
    )
    assert prefixed_embeddings.get_default_vectors() == pytest.approx(expected, abs=1e-4)
    assert prefixed_embeddings.get_document_vectors() == pytest.approx(
        unprefixed_embeddings.get_default_vectors(), abs=1e-4
    )
    assert get_embedding_identity(unprefixed.states.backend) != get_embedding_identity(
        prefixed.states.backend
    )
    assert repr(unprefixed.states) != repr(prefixed.states)


@pytest.mark.real_model
def test_identify_model_hashes_modules_and_rejects_custom_code(dense_embedder, tmp_path):
    directory = shutil.copytree(dense_embedder, tmp_path / "model")
    pooling = directory / "1_Pooling/config.json"
    pooling.write_text(pooling.read_text().replace('"cls"', '"mean"'))
    assert identify_model(str(directory)).revision != identify_model(str(dense_embedder)).revision
    (directory / "modules.json").write_text(json.dumps([{"path": "", "type": "own_code.Module"}]))
    with pytest.raises(MathsimError, match="custom code"):
        identify_model(str(directory))


@pytest.mark.real_model
def test_build_manifest_records_the_revision(few_problems_path, make_tiny_model):
    commit = identify_model(SMALL_MODEL).revision
    manifest = build_manifest(load_inputs({"dataset": few_problems_path, "revision": commit}))
    assert manifest.replies.identity["revision"] == manifest.settings["revision"] == commit
    with pytest.raises(MathsimError, match="has no revisions"):
        identify_model(str(make_tiny_model("llama")), "main")
