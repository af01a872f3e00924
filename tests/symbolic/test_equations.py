from fractions import Fraction
from random import Random

import pytest

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.core.problems import Dataset
from mathsim_utils.data import statistics
from mathsim_utils.data.datasets import export_dataset
from mathsim_utils.data.split import draw_split
from mathsim_utils.symbolic.equations import parse_calculation
from mathsim_utils.symbolic.expressions import get_expression_archetype
from tests.support.jsonl import write_jsonl

PROGRAM = "group(g).\ngiven(exactly(1, g, a)).\ntake(g, s, 1).\nprobability(all(s, a))."
APPLY = {
    "+": Fraction.__add__,
    "-": Fraction.__sub__,
    "*": Fraction.__mul__,
    "/": Fraction.__truediv__,
}


def get_archetype(source, problem="", answer=""):
    return get_expression_archetype(parse_calculation(source, problem, answer))


def generate_tree(random, operations):
    """Return a number or (operator, left, right), with numbers too large for results to collide."""
    if not operations:
        return random.randrange(10**5, 10**6)
    left = random.randrange(operations)
    sides = [generate_tree(random, count) for count in (left, operations - 1 - left)]
    return (random.choice("+-*/"), *sides)


def format_tree(tree):
    return (
        f"({format_tree(tree[1])} {tree[0]} {format_tree(tree[2])})"
        if type(tree) is tuple
        else str(tree)
    )


def evaluate_tree(tree):
    return (
        APPLY[tree[0]](evaluate_tree(tree[1]), evaluate_tree(tree[2]))
        if type(tree) is tuple
        else Fraction(tree)
    )


def shuffle_tree(tree, random):
    if type(tree) is int:
        return random.randrange(10**5, 10**6)
    sides = [shuffle_tree(side, random) for side in tree[1:]]
    return (tree[0], *(random.sample(sides, 2) if tree[0] in "+*" else sides))


def iter_operator_changes(tree):
    if type(tree) is int:
        return
    operator, left, right = tree
    for other in "+-*/".replace(operator, ""):
        # n + (n - n) and n - (n - n) are one archetype: each adds two numbers and subtracts one.
        if type(right) is int or (other in "+-") != (operator in "+-"):
            yield (other, left, right)
    yield from ((operator, changed, right) for changed in iter_operator_changes(left))
    for changed in iter_operator_changes(right):
        yield (operator, left, changed)


@pytest.fixture(scope="module")
def trees():
    random = Random(0)
    return [generate_tree(random, random.randint(1, 6)) for _ in range(100)]


def test_get_expression_archetype_ignores_order_and_numbers(trees):
    random = Random(1)
    for tree in trees:
        assert parse_calculation(format_tree(tree)).value == evaluate_tree(tree)
        assert get_archetype(format_tree(shuffle_tree(tree, random))) == get_archetype(
            format_tree(tree)
        )


def test_get_expression_archetype_changes_with_operator(trees):
    for tree in trees:
        for changed in iter_operator_changes(tree):
            assert get_archetype(format_tree(changed)) != get_archetype(format_tree(tree))


def test_parse_calculation_substitutes_steps(trees):
    def append_steps(tree, steps):
        if type(tree) is int:
            return tree
        left, right = append_steps(tree[1], steps), append_steps(tree[2], steps)
        result = 10**7 + len(steps)  # a step's stated result is only its name for later steps
        steps.append(f"So <<{left}{tree[0]}{right}={result}>>.")
        return result

    for tree in trees:
        append_steps(tree, steps := [])
        assert get_archetype("\n".join(steps)) == get_archetype(format_tree(tree))


@pytest.mark.parametrize(
    ("masked", "spellings"),
    [
        ("n - n - n", ["9 - 3 - 1", "9-(3+1)", "-3 + 9 - 1", "x = 9 − 3 − 1", "9-3-1=5"]),
        ("n / n / n", ["8/2/2", "8 ÷ (2 × 2)", "8//2//2"]),
        ("(n + n) * n", ["2(3+4)", "( 1,000.0 + .5 ) x 20%", "$2 * [3 + 4]"]),
        ("n - n * n", ["10 - 2*3", "-2*3 + 10", "<<2*3=6>> <<6=6>> <<+10-6=4>>"]),
    ],
)
def test_parse_calculation_accepts_equivalent_spellings(masked, spellings):
    assert {get_archetype(spelling)[0] for spelling in spellings} == {masked}


def test_parse_calculation_keeps_input_that_equals_used_result():
    steps = "<<7-2=5>> <<5*3=15>> <<15+5=20>>"
    assert get_archetype(steps, "7, 2, 3 and 5")[0] == "(n - n) * n + n"
    assert get_archetype(steps, "7, 2 and 3")[0] == "(n - n) * n + n - n"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("", "no equation"),
        ("__import__('os').getpid()", "not an expression"),
        ("9**9**9**9", "not an expression"),
        ("2 + n", "not an expression"),
        ("(2 + 3", "not an expression"),
        ("(" * 400 + "1+2" + ")" * 400, "not an expression"),
        ("1/(2-2)", "divides by zero"),
        ("5", "no operation"),
        ("2 + 2", "does not give the answer 5"),
        ("<<2+2=4>> and one more.\n#### 5", "does not give the answer 5"),
        ("Five.\n#### 5", "no <<...>> step"),
        ("<<2+3=five>>", "does not end in a number"),
        ("1" + "+1" * 101, "more than 100 operations"),
        ("1+" + "1" * 1000, "longer than 1,000"),
        ("<<1+1=2>>" * 101, "more than 100 steps"),
        ("".join(f"<<{2**n}+{2**n}={2 ** (n + 1)}>>" for n in range(40)), "100 operations"),
    ],
    ids=lambda source: source[:20],
)
def test_parse_calculation_raises_with_reason(source, reason):
    with pytest.raises(MathsimError, match=reason):
        parse_calculation(source, answer="5")


@pytest.fixture
def arithmetic(tmp_path):
    random, rows = Random(0), []
    for number in range(600):
        tree = generate_tree(random, random.randint(1, 2))
        equation = format_tree(tree) if number % 10 else "see above"
        text = " ".join(f"word{random.randrange(10**4)}" for _ in range(5))
        rows.append({"text": text, "answer": str(evaluate_tree(tree)), "working": equation})
    return load_dataset(write_jsonl(tmp_path / "p.jsonl", rows), "equation=working")


def test_draw_split_excludes_unlabelled_problems(arithmetic):
    unlabelled = {problem.id for problem in arithmetic.unlabelled}
    assert len(arithmetic.problems) == 600 and len(unlabelled) == 60 and not arithmetic.skipped
    assert () not in arithmetic.by_archetype
    split = draw_split(arithmetic)
    used = [*split.problems(split.kb), *split.problems(split.test), *split.pool]
    assert len(used) == 540 and unlabelled.isdisjoint(problem.id for problem in used)
    assert statistics.summarize_split(split).loc["without an archetype", "problems"] == 60
    names = {statistics.format_archetype(problem) for problem in arithmetic.problems}
    assert {"n + n", "(no label)"} <= names
    assert names.isdisjoint(statistics.compute_co_occurrence(arithmetic).index)
    assert len({statistics.get_archetype_family(problem) for problem in arithmetic.problems}) == 5


def test_label_kind_survives_subset_and_export(arithmetic, tmp_path):
    def load_with_program(label):
        rows = [{"text": t, "answer": 1, "program": PROGRAM, "archetype": label} for t in "ab"]
        return load_dataset(write_jsonl(tmp_path / "programs.jsonl", rows))

    for dataset, kind in [
        (arithmetic, "equations"),
        (load_with_program(None), "programs"),
        (load_with_program(["all"]), "programs"),
        (load_with_program("urns"), "classes"),
    ]:
        export_dataset(dataset, tmp_path / "export.jsonl")
        reloaded = load_dataset(tmp_path / "export.jsonl")
        assert reloaded.problems == dataset.problems
        assert reloaded.label_kind == Dataset("part", dataset.problems[:2]).label_kind == kind
