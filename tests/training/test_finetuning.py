import shutil
import subprocess
import sys
import time
from dataclasses import replace
from itertools import pairwise

import peft
import pytest
import transformers
from safetensors.torch import load_file

from mathsim_utils import MathsimError, grade_replies, load_dataset
from mathsim_utils.backends.embedding import get_embeddings
from mathsim_utils.backends.local.model_spec import identify_model
from mathsim_utils.data.split import draw_split
from mathsim_utils.study.study import Study
from mathsim_utils.training.finetuning import finetune
from mathsim_utils.training.training_record import TrainingRecord, compute_text_digest, read_record

pytestmark = pytest.mark.slow

EPOCHS = 3


@pytest.fixture(scope="module")
def trained_directory(make_tiny_model, small_dataset_path, tmp_path_factory):
    directory, split = (
        tmp_path_factory.mktemp("tuned"),
        draw_split(load_dataset(small_dataset_path)),
    )
    for target in ("program", "answer"):
        finetune(str(make_tiny_model("llama")), split, target, directory / target, EPOCHS)
    return directory


def test_finetune_trains_both_targets_on_exactly_the_pool(trained_directory, small_dataset_path):
    program, answer = (
        read_record(trained_directory / "program"),
        read_record(trained_directory / "answer"),
    )
    assert program.problems == answer.problems and program.details == answer.details
    split = draw_split(load_dataset(small_dataset_path))
    assert (
        set(program.problems)
        == {problem.id for problem in split.problems(split.get_pool_indices())}
        != set()
    )


def test_finetuned_model_is_scored_only_on_its_split(
    trained_directory, small_dataset_path, tmp_path
):
    settings = {
        "model": trained_directory / "program",
        "dataset": small_dataset_path,
        "out": tmp_path,
        "max_new_tokens": 5,
    }
    study = Study.from_parameters(settings | {"limit": 3})
    assert len(study.inputs.draw_splits(20)) == 1
    attempts = grade_replies(study.solver.solve(study.select_problems_to_solve()))
    assert {attempt.outcome for attempt in attempts} == {"cut off"}
    with pytest.raises(MathsimError, match="was trained on .* seed 0"):
        Study.from_parameters(settings | {"seed": 1})


@pytest.mark.parametrize("has_record", [False, True])
def test_get_training_record_includes_an_adapters_base(
    trained_directory, small_dataset_path, tmp_path, has_record
):
    model = transformers.AutoModelForCausalLM.from_pretrained(trained_directory / "program")
    config = peft.LoraConfig(r=2, target_modules=["q_proj"])
    peft.get_peft_model(model, config).save_pretrained(tmp_path)
    if has_record:
        TrainingRecord("answer", "", "other", "", 0, {"1": compute_text_digest("?")}).write(
            tmp_path
        )
    settings = {"model": tmp_path, "dataset": small_dataset_path}
    assert len(Study.from_parameters(settings).inputs.draw_splits(20)) == 1
    with pytest.raises(MathsimError, match="was trained on"):
        Study.from_parameters(settings | {"seed": 1})


def test_get_training_record_reads_a_model_from_the_hub(
    trained_directory, small_dataset_path, tmp_path, monkeypatch
):
    """The model is in the hub's local cache, as it does after a download."""
    commit, repository = "a" * 40, tmp_path / "models--lab--tuned"
    shutil.copytree(trained_directory / "program", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    settings = {"model": "lab/tuned", "dataset": small_dataset_path}
    assert len(Study.from_parameters(settings).inputs.draw_splits(20)) == 1
    with pytest.raises(MathsimError, match="was trained on"):
        Study.from_parameters(settings | {"seed": 1})


@pytest.mark.parametrize("seed", range(2))
def test_check_no_overlap_accepts_the_training_split(nlp4plp, seed):
    """The corpus has texts under two ids, one of which can fall in the KB and one in training."""
    split = draw_split(nlp4plp, seed)
    training_problems = split.problems(split.get_pool_indices())
    record = TrainingRecord(
        "answer",
        "",
        "",
        "",
        seed,
        {problem.id: compute_text_digest(problem.text) for problem in training_problems},
    )
    record.check_no_overlap(split.problems(split.held_out), split.problems(split.kb))
    for test_problems, kb in (
        ([replace(training_problems[0], id="new")], []),
        ([], training_problems[:1]),
    ):
        with pytest.raises(MathsimError, match="was trained on 1 "):
            record.check_no_overlap(test_problems, kb)


def test_finetune_checkpoints_are_adapters_that_change_every_layer(
    make_tiny_model, small_dataset_path, tmp_path, capsys
):
    split, base = draw_split(load_dataset(small_dataset_path)), str(make_tiny_model("llama"))
    directories = finetune(base, split, "program", tmp_path, 1, checkpoints=3)
    records = [read_record(directory) for directory in directories]
    steps = records[0].details["steps"]
    assert [record.details["step"] for record in records] == [-(-steps // 9), -(-steps // 3), steps]
    assert set(records[0].problems) == {problem.id for problem in split.pool}
    studies = [
        Study.from_parameters({"model": model, "dataset": small_dataset_path})
        for model in (base, *directories)
    ]
    states = [
        get_embeddings(
            study.inputs.local_backend, [problem.text for problem in split.pool[:2]]
        ).states("mean")
        for study in studies
    ]
    for previous, current in pairwise(states):
        assert (abs(current - previous).max(axis=(0, 2))[1:] > 1e-5).all()
    assert (
        studies[1].inputs.base_solver.generation_config.plain_prompt
        == "Problem: {problem}\nProgram:"
    )
    assert finetune(base, split, "program", tmp_path, 1, checkpoints=3) == directories
    assert "already trained" in capsys.readouterr().err
    for checkpoints in (0, 2):
        with pytest.raises(MathsimError, match="already holds another model"):
            finetune(base, split, "program", tmp_path, 1, checkpoints=checkpoints)


def test_finetune_resumes_after_a_kill_to_the_same_weights(
    trained_directory, make_tiny_model, small_dataset_path, tmp_path, capsys
):
    program = (
        "import sys; from mathsim_utils import cli\n"
        "from mathsim_utils.training import loop\n"
        "loop.CHECKPOINT_INTERVAL_SECONDS = 0; cli.main(sys.argv[1:])"
    )
    flags = [
        "--model",
        make_tiny_model("llama"),
        "--dataset",
        small_dataset_path,
        "--out",
        tmp_path,
        "--epochs",
        str(EPOCHS),
    ]
    with subprocess.Popen([sys.executable, "-c", program, "finetune", *flags]) as process:
        while not (tmp_path / "checkpoint.pt").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    with pytest.raises(MathsimError, match="is unfinished"):
        identify_model(str(tmp_path))
    split = draw_split(load_dataset(small_dataset_path))
    with pytest.raises(MathsimError, match="other settings"):
        finetune(str(make_tiny_model("llama")), split, "answer", tmp_path, EPOCHS)
    finetune(str(make_tiny_model("llama")), split, "program", tmp_path, EPOCHS)
    assert "Resuming after step" in capsys.readouterr().err
    resumed, uninterrupted, base = (
        load_file(directory / "model.safetensors")
        for directory in (tmp_path, trained_directory / "program", make_tiny_model("llama"))
    )
    assert all(resumed[name].allclose(uninterrupted[name], atol=1e-6) for name in uninterrupted)
    assert not all(base[name].allclose(uninterrupted[name]) for name in uninterrupted)
    with pytest.raises(MathsimError, match="already holds another model"):
        finetune(str(make_tiny_model("llama")), split, "answer", tmp_path, EPOCHS)
