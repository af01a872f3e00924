"""Formatting of estimates."""

from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.report.formatting import format_points


def test_format_points_shows_the_sign_of_a_bound_near_zero():
    assert format_points(Estimate(0.032, -0.00046, 0.066)) == "3.2 [-0.05, 6.6]"
    assert format_points(Estimate(0.092, 0.0003, 0.176)) == "9.2 [0.03, 17.6]"
    assert format_points(Estimate(0.01, 0.0, 0.02)) == "1.0 [0.0, 2.0]"
