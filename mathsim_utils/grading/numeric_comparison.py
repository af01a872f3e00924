"""Comparison of a numeric answer with a numeric gold."""

from fractions import Fraction

from mathsim_utils.core.arithmetic import Number

# A decimal gold with fewer significant digits is exact; with these it may be a rounding.
MIN_ROUNDED_DIGITS = 4
# A decimal gold with this many is a printed float, such as an irrational gold in a dataset.
FLOAT_DIGITS = 15
# ProbLog's arithmetic leaves an absolute error of about 1e-16 where it subtracts from one.
_FLOAT_ABSOLUTE_ERROR = Fraction(1, 10**15)


def matches_gold(number: Number, gold: Number) -> bool:
    """Return whether `number` is a right answer.

    Two exact values must be equal, up to the floating-point error of their irrational terms. A
    tolerance applies only where one of them is a decimal.
    """
    difference = abs(number.value - gold.value)
    gold_step = gold.step if gold.digits >= MIN_ROUNDED_DIGITS else None
    if gold_step and (number.step or 0) < gold_step / 10 and gold.is_rounding_of(number.value):
        return True
    if number.step or (gold_step and gold.digits < FLOAT_DIGITS):
        return number.matches(gold.value)
    if gold_step:
        # Another form of an irrational gold may lose digits to cancellation, as 577 - 408√2 does.
        slack = abs(gold.value) / 10**9 if number.float_error else _FLOAT_ABSOLUTE_ERROR
        return difference <= slack and number.matches(gold.value)
    allowed_error = number.float_error + gold.float_error
    if gold.value.denominator == 1:  # the error of a large root may exceed 1
        allowed_error = min(allowed_error, Fraction(1, 10**6))
    return difference <= allowed_error
