"""Display labels."""

from mathsim_utils.report.labels import get_label
from mathsim_utils.symbolic.program_parser import PREDICATES


def test_get_label_keeps_every_predicate_name():
    assert [get_label(name) for name in PREDICATES] == list(PREDICATES)
