import json

import pytest

from mathsim_utils import MathsimError
from mathsim_utils.data.split import draw_split
from mathsim_utils.training.training_record import read_record
from tests.support.paths import FORMAT_1_DIRECTORY

FORMAT_3_DIRECTORY = FORMAT_1_DIRECTORY.with_name("format-3")


def test_read_record_opens_a_released_retriever_record():
    assert read_record(FORMAT_3_DIRECTORY).to_record() == json.loads(
        (FORMAT_3_DIRECTORY / "mathsim_training.json").read_text()
    )


@pytest.mark.slow
def test_read_record_opens_format_1_and_counts_its_leaked_problems(builtin):
    record, split = read_record(FORMAT_1_DIRECTORY), draw_split(builtin)
    assert record.to_record() == json.loads(
        (FORMAT_1_DIRECTORY / "mathsim_training.json").read_text()
    )
    assert record.dataset_digest == builtin.digest
    record.check_no_overlap(split.problems(split.held_out), split.problems(split.kb))
    assert record.count_leaked_problems(split) > 50
    with pytest.raises(MathsimError, match="was trained on"):
        record.check_no_overlap(builtin.problems)
