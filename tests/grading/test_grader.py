import math
from collections import defaultdict
from fractions import Fraction
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mathsim_utils import MathsimError, grade, load_dataset
from mathsim_utils.core.arithmetic import Number, parse_number
from mathsim_utils.grading import grader, symbolic_comparison
from mathsim_utils.grading.grader import GradingInput, grade_batch, is_gradable
from tests.support.jsonl import read_jsonl, write_jsonl
from tests.support.paths import DATA_DIRECTORY, require_shared_data


def load_cases_by_kind(name, marks=()):
    """Return one parameter for each kind of model-labelled case in a file."""
    cases = defaultdict(list)
    for case in read_jsonl(DATA_DIRECTORY / "grading" / f"{name}.jsonl"):
        cases[case["kind"]].append(case)
    return [pytest.param(cases[kind], id=f"{name}-{kind}", marks=marks) for kind in cases]


def is_graded_correct(case):
    arguments = case["response"], case["gold"], case.get("finish"), case.get("problem", "")
    return grade(*arguments).is_correct


@pytest.mark.parametrize(
    "cases",
    [
        *load_cases_by_kind("cases"),
        *load_cases_by_kind("variants"),
        *load_cases_by_kind("symbolic_cases", pytest.mark.slow),
    ],
)
def test_grade_agrees_with_model_labelled_cases(cases):
    assert [case for case in cases if is_graded_correct(case) != case["correct"]] == []


@pytest.mark.parametrize(
    ("response", "gold", "outcome"),
    [
        (r"\boxed{\frac{3}{13} \approx 0.2}", "3/13", "correct"),
        (r"\boxed{\frac{23}{100}}", "3/13", "wrong"),
        (r"\boxed{\frac{23}{100} = 0.23}", "3/13", "wrong"),
        (r"\boxed{0.\overline{3}}", "1/3", "correct"),
        (r"\boxed{0.1\overline{6}}", "1/6", "correct"),
        (r"\boxed{0.333\ldots}", "1/3", "correct"),
        (r"\boxed{p_2 = \frac{1}{6}}", "1/6", "correct"),
        (r"\boxed{\text{about } 16.7\%}", "1/6", "correct"),
        (r"\boxed{\frac{1}{6} \text{ (about 16.7\%)}}", "1/6", "correct"),
        (r"\boxed{\textbf{(B)}\ \frac{1}{6}}", "1/6", "correct"),
        (r"\boxed{\dfrac{{4 \choose 2}}{{52 \choose 2}}}", "1/221", "correct"),
        (r"\boxed{3\left(\frac{1}{2}\right)^3}", "3/8", "correct"),
        (r"\boxed{2^{-10}}", "1/1024", "correct"),
        (r"\boxed{1.54 \times 10^{-6}}", "1/649740", "correct"),
        ("The answer is 1.54 × 10⁻⁶.", "1/649740", "correct"),
        (r"\boxed{\frac{\sqrt{2}}{2}}", "0.7071067811865476", "correct"),
        (r"\boxed{-\frac{1}{6}}", "1/6", "wrong"),
        (r"\boxed{\frac{1}{n+1}}", "1", "wrong"),
        (r"\boxed{\frac{1}{2}p}", "1/2", "wrong"),
        (r"\boxed{1 - p}", "1", "wrong"),
        (r"\boxed{p + 0.5}", "1/2", "wrong"),
        (r"\boxed{(3, 4)}", "4", "wrong"),
        (r"\boxed{0.25, 0.75}", "3/4", "wrong"),
        (r"\boxed{0.25 \text{ or } 0.75}", "3/4", "wrong"),
        (r"\boxed{0.25} or \boxed{0.75}", "3/4", "wrong"),
        (r"\boxed{\frac14} or \boxed{25\%}", "1/4", "correct"),
        (r"\boxed{p < 0.5}", "1/2", "wrong"),
        ("The answer is one ſixth.", "1/6", "correct"),
        (r"\boxed{\frac{1}{0}}", "1", "wrong"),
        (r"\boxed{12 \text{ apples}}", "12", "correct"),
        (r"\boxed{\$1,250}", "1250", "correct"),
        (r"So $\boxed 5$.", "5", "correct"),
        ("The answer is one in six.", "1/6", "correct"),
        ("The probability is two-thirds.", "2/3", "correct"),
        ("The answer is ½.", "1/2", "correct"),
        ("The answer is 25 percent.", "1/4", "correct"),
        ("The answer is **5/36**, since there are 36 rolls.", "5/36", "correct"),
        ("The answer is 5/36 (about 13.9%).", "5/36", "correct"),
        ("The answer is 1/6!", "1/6", "correct"),
        ("Final Answer:\n\n$$\\frac{5}{36}$$", "5/36", "correct"),
        ("**Answer:** 0.42", "21/50", "correct"),
        ("The answer is that the chance of a 7 is 1/6.", "1/6", "correct"),
        ("The answer is between 0.2 and 0.3.", "0.3", "wrong"),
        ("The answer is 1/3, or maybe 1/2.", "1/2", "wrong"),
        ("The answer is 1/3, or maybe 1/2.", "1/3", "wrong"),
        ("The answer is less than 0.5.", "1/2", "wrong"),
        ("The answer is not 1/2.", "1/2", "wrong"),
        ("The answer is not 1/2, but 1/3.", "1/3", "correct"),
        ("So the probability is 1/6. I hope this helps!", "1/6", "correct"),
        ("So the probability is 0.17 (rounded to 2 decimal places).", "1/6", "correct"),
        ("So the probability is:\n\\[ \\frac{1}{6} \\]", "1/6", "correct"),
        ("3 + 4 = 7\n#### 7", "7", "correct"),
        ("We subtract 150 from both sides to get x = 350.", "350", "correct"),
        ("Since Liam made $63, Dan made $21 more.", "21", "correct"),
        ("So she needs 12 log cabins.", "12", "correct"),
        ("We multiply by 12, which is a year, to find the cost: 60 * 12 = 720.", "720", "correct"),
        ("So it will take her 8 more weeks to collect 200 stamps.", "8", "correct"),
        ("1/6", "1/6", "correct"),
        ("Is the probability 1/6?", "1/6", "no answer"),
        ("The probability is 1/6. Now we multiply this by the", "1/6", "no answer"),
        (r"We get \boxed{\frac{1}{6", "1/6", "no answer"),
        ("", "0", "no answer"),
    ],
)
def test_grade_reads_number_spellings(response, gold, outcome):
    assert grade(response, gold).outcome == outcome


@pytest.mark.parametrize(
    ("response", "gold", "is_correct"),
    [
        ("<answer>12", "12", False),
        ("<think>x</think>\\boxed{8}\n\nQuestion: next?\n<think>so far", "8", True),
        (r"\boxed{5}</think>So we", "5", False),
        ("◁think▷The answer is 5. And so", "5", False),
        (r"<think>a</think>Well.<think>Or \boxed{6}, as", "6", False),
        (r"Okay, so I need the sum. I get \boxed{5}. The second tap adds", "5", False),
        (r"The sum gives \boxed{5}. But if order matters then", "5", False),
        ("Thinking Process:\n1. Add.\n2. The answer is 5.\n3. Draft the", "5", False),
        (r"<think>Hmm, 4?</think>The sum is \boxed{5}. This holds because", "5", True),
    ],
)
def test_grade_cut_off_reply_with_thinking_or_doubt(response, gold, is_correct):
    assert grade(response, gold, "length").outcome == ("correct" if is_correct else "cut off")


def test_grade_cut_off_reply_needs_complete_answer():
    assert grade("The answer is 1/3", "1/3", "stop").outcome == "correct"
    assert grade("The answer is 1/3", "1/3", "length").outcome == "cut off"  # it may be 1/36
    assert grade("So the probability is 1/3.", "1/3", "length").outcome == "cut off"
    assert (
        grade("The answer is 1/3. The answer is 1/3. The ans", "1/3", "loop").outcome == "correct"
    )


@pytest.mark.slow
def test_grade_differs_from_exact_match_only_on_roundings():
    rows = read_jsonl(require_shared_data("real_replies.jsonl"))
    verdicts = [(grade(row["response"], row["gold"]), row) for row in rows]
    # Their verdicts are by exact match: four roundings and one value given twice count here.
    assert [
        (v.extracted, v.is_correct) for v, row in verdicts if v.is_correct != row["correct"]
    ] == [
        ("0.0769", True),
        ("0.083", True),
        ("0.67", True),
        ("34.62%", True),
        ("4/13 or 0.3077", True),
    ]


@pytest.mark.parametrize(
    ("name", "label", "lines"),
    [
        ("real_replies_2.jsonl", "other", [24, 99, 134, 185, 186, 198]),
        (
            "real_replies_3.jsonl",
            "other",
            [41, 49, 71, 75, 76, 110, 116, 158, 180, 190],
        ),
        ("real_replies_prose.jsonl", "correct", [28, 30]),
        ("real_replies_4.jsonl", "correct", []),
    ],
)
@pytest.mark.slow
def test_grade_real_replies_has_only_documented_disagreements(name, label, lines):
    disagreeing_lines = [
        line
        for line, row in enumerate(read_jsonl(require_shared_data(name)), 1)
        if grade(row["response"], row["gold"], problem=row.get("problem", "")).is_correct
        != row[label]
    ]
    assert disagreeing_lines == lines


def test_matches_uses_relative_tolerance_but_default_is_exact_for_integers():
    number = grade(r"\boxed{2598961}", "2598960").number
    assert not number.matches(Fraction(2598960), 1e-6)
    assert number.matches(Fraction(2598960), 1e-4)
    assert grade(r"\boxed{24}\%", "25").number.matches(Fraction(25), 0.05)
    assert grade(r"\boxed{24}\%", "1/4").number.matches(Fraction(1, 4), 0.05)
    assert Number(Fraction(1, 2)).matches(Fraction(1, 2))
    assert Number(Fraction(1 - 1e-15)).matches(Fraction(1))  # as ProbLog returns a certainty


INTEGERS = st.integers(-(10**15), 10**15)
ANSWER_TEMPLATES = st.sampled_from(
    [
        r"So \boxed{%s}.",
        "The answer is %s.",
        "<answer>%s</answer>",
        "Add them.\n#### %s",
        "Add them.\nA: %s",
        "答案是%s。",
        "So she has %s dollars after 3 days.",
    ]
)
THINKING = st.sampled_from(
    [
        ("<think>", "</think>"),
        ("[THINK]", "[/THINK]"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ]
)


@given(INTEGERS, ANSWER_TEMPLATES, st.sampled_from(["", ",", " ", "\u202f", "{,}", r"\,"]))
def test_grade_accepts_integer_only_for_equal_gold(number, template, separator):
    response = template % f"{number:,}".replace(",", separator)
    for gold in (number, number + 1, number - 1, -number, number % 1000):
        assert grade(response, str(gold)).is_correct == (gold == number)


@given(INTEGERS, ANSWER_TEMPLATES, ANSWER_TEMPLATES, THINKING)
def test_grade_ignores_thinking(number, draft, template, markers):
    opener, closer = markers
    thought, gold = draft % number + " That", str(number)
    assert grade(opener + thought, gold, "length").outcome == "cut off"
    for start in (opener, ""):
        assert grade(start + thought + closer + "So we", gold, "length").outcome == "cut off"
        assert grade(start + thought + closer + template % (number + 1), gold).outcome == "wrong"


@given(
    INTEGERS,
    ANSWER_TEMPLATES,
    st.sampled_from(
        [
            "\n\nConfidence: \\boxed{95\\%}",
            "\n\n**Confidence level:** I am 90% sure.",
            "\n\nQuestion: What is 3 + 4?\nThe answer is \\boxed{7}.",
            "<|im_end|>",
        ]
    ),
)
def test_grade_ignores_confidence_and_extra_questions(number, template, trailer):
    assert grade(template % number + trailer, str(number)).is_correct


@given(st.fractions(Fraction(1, 1000), 1, max_denominator=5000), st.integers(2, 5))
def test_grade_accepts_rounding_and_rejects_adjacent_decimal(gold, digits):
    mantissa, exponent = f"{float(gold):.{digits - 1}e}".split("e")
    assert grade(rf"\boxed{{{mantissa}e{exponent}}}", gold).is_correct or gold == 1
    off = f"{float(mantissa) + 2 * 10 ** (1 - digits):.{digits - 1}f}"
    assert not grade(rf"\boxed{{{off}e{exponent}}}", gold).is_correct


FRAGMENTS = [
    *"0123456789./^!(){}[]-+*%=, \ne",
    r"\frac",
    r"\boxed{",
    r"\sqrt",
    r"\binom",
    "answer is ",
    " or ",
    *("<answer>", "</answer>", "</think>", "\nQuestion: ", "Answer:", "confidence ", "Check: "),
    *(" in ", " million", "one ", "a ", "half", " and ", "答", "万", "$", "**", "ſix", "İ", "²"),
    *(
        "```python\n",
        "```output\n",
        "\n```\n",
        " hours",
        " cents",
        "C",
        "_",
        " that ",
        '"answer": ',
    ),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=60).map("".join) | st.text())
def test_grade_returns_outcome_for_arbitrary_text(response):
    assert grade(response, "1/3").outcome in ("correct", "wrong", "no answer")


@pytest.mark.parametrize("template", ["The answer is {}", "\\boxed{{{}}}"])
@pytest.mark.parametrize(
    ("answer", "gold"),
    [("０．１２５", "1/8"), ("１／４", "0.25"), ("－１／４", "-0.25"), ("５０％", "0.5")],
)
def test_grade_reads_full_width_digits(template, answer, gold):
    assert grade(template.format(answer), gold).is_correct


def test_grade_reads_full_width_brackets_as_gloss():
    assert grade("The answer is 0.25（25%）", "1/4").is_correct


@pytest.mark.parametrize(
    ("value", "gold", "is_correct"),
    [
        ('"48g"', "48", True),
        ('"156kgs"', "156", True),
        ('"7 dozens"', "7", True),
        ('"7 dozens"', "84", True),
        ('"18 months"', "18", True),
        ('"1 mile"', "1", True),
        ('"2:00 pm"', "2", True),
        ('"2:10 pm"', "2", False),
        (r'"\"$370\""', "370", True),
        (r'"67\""', "67", True),
        ("15 * 3", "45", True),
        ("15 * 3", "15", False),
        ('{"cups": 86, "plates": 42}', "42", False),
        ('"10-12"', "-2", False),
        ('"(1,200)"', "1200", False),
    ],
)
def test_grade_reads_json_answer_field(value, gold, is_correct):
    response = f'```json\n{{\n  "reasoning": "Add 2 and 3.",\n  "answer": {value}\n}}\n```'
    assert grade(response, gold).is_correct == is_correct


@pytest.mark.parametrize(
    ("response", "gold", "problem", "is_correct"),
    [
        (r"\boxed{7 \text{ dozen}}", "7", "How many dozens of eggs are laid?", True),
        (r"\boxed{7 \text{ dozen}}", "7", "How many eggs are laid?", False),
        ("So she earns $2.5 million.", "2.5", "What does she earn, in millions?", True),
        ("So she earns $2.5 million.", "2.5", "What does she earn?", False),
        (r"\boxed{48g}", "48", "Give the force in terms of $g$.", False),
        (r"\boxed{30m}", "30", "How many metres long is the rope?", True),
        ("The answer is 90 minutes, or 1.5 hours.", "1.5", "How many hours does it take?", True),
    ],
)
def test_grade_resolves_units_from_problem(response, gold, problem, is_correct):
    assert grade(response, gold, problem=problem).is_correct == is_correct


@pytest.mark.parametrize(
    ("problem", "is_requested"),
    [
        ("Of the hens, 30 percent are brown. What percent of them lay?", True),
        ("In what percentage of games is there a tie?", True),
        ("Calculate the percentage of pots that crack.", True),
        ("What is the probability, to the nearest whole percent, of a win?", True),
        ("How likely is rain? Give your answer as a percentage.", True),
        ("What % of the seats are free?", True),
        ("What is the probability that 20 percent of the hens lay?", False),
        ("The percentage of cracked pots is 3. What is the chance of no crack?", False),
        ("The fee, as a percentage, is 5. Find the probability of a loss.", False),
        ("What is the probability that her mark as a percentage exceeds 70?", False),
        ("What percentile is she in?", False),
        ("", False),
    ],
)
def test_grade_reads_bare_number_as_percentage_only_if_requested(problem, is_requested):
    assert grade(r"\boxed{60}", "0.6", problem=problem).is_correct == is_requested
    assert grade(r"\boxed{38}", "0.37695", problem=problem).is_correct == is_requested
    assert grade(r"\boxed{0.6}", "0.6", problem=problem).is_correct
    for response, gold in [("6000", "60"), ("60%", "0.006"), ("60 hens", "0.6"), ("61", "0.6")]:
        assert not grade(f"The answer is {response}.", gold, problem=problem).is_correct


@pytest.mark.parametrize("gold", ["10-12", "10 – 12", "0.2-0.3", "10%-12%", "2019-20", "(1,200)"])
def test_grade_does_not_evaluate_range_or_pair_gold(gold, tmp_path):
    if gold.startswith("("):
        assert not grade(r"\boxed{1200}", gold).is_correct
    else:
        with pytest.raises(MathsimError, match="cannot be parsed"):
            grade("1", gold)
    answers = [gold, rf"\boxed{{{gold}}}", "1 - 1/36"]
    rows = [{"text": f"Problem {n}?", "answer": answer} for n, answer in enumerate(answers)]
    problems = load_dataset(str(write_jsonl(tmp_path / "problems.jsonl", rows))).problems
    assert [problem.value for problem in problems] == [None, None, Fraction(35, 36)]


@pytest.mark.parametrize(
    "solution",
    [
        r"So $\boxed{\frac{1}{2}}$.",
        r"So $\boxed \frac{1}{2}$.",
        r"So \boxed 0.5.",
        r"So \fbox{0.5}.",
        r"So \framebox{0.5}.",
        r"So \boxed{\boxed{1/2}}.",
        r"From \{1, 2\}, \boxed {0.5}.",
    ],
)
def test_grade_and_load_dataset_parse_box_identically(solution, tmp_path):
    path = str(
        write_jsonl(tmp_path / "problems.jsonl", [{"text": "How likely?", "answer": solution}])
    )
    assert load_dataset(path).problems[0].value == Fraction(1, 2)
    assert grade(f"{solution} That took 3 steps.", "1/2").is_correct


@given(st.integers(2, 60), st.integers(1, 60))
def test_grade_evaluates_combination_notations(larger, smaller):
    k, n = sorted((larger, smaller))
    for notation in (f"{n}C{k}", f"{n} choose {k}", f"{{}}^{{{n}}}C_{{{k}}}", f"C_{{{n}}}^{{{k}}}"):
        assert grade(f"The answer is {notation}.", "0").number.value == math.comb(n, k)


PENS = "Pens cost $3 each. Mia buys 2 red and 2 blue."
FARM = "A farm has 20 heads and 52 legs. How many hens are there?"


@pytest.mark.parametrize(
    ("response", "problem", "value"),
    [
        ("She buys 4 pens for $12.", f"{PENS} How much does she pay?", 12),
        ("She pays $12 for 4 pens.", f"{PENS} How many pens does she buy?", 4),
        ("She buys 4 pens for $12.", f"{PENS} How many pens does she buy?", 4),
        ("She buys 4 pens for $12.", "", None),
        ("She drives 120 miles in 3 hours.", "She drives 2 legs of 60. How long does it take?", 3),
        ("She drives 120 miles in 3 hours.", "She has 120 miles to go. Find the time.", 3),
        ("After eating 3 apples she has 5 left.", "How many apples are left?", 5),
        ("Hens: \\boxed{14}\nGoats: \\boxed{6}", "", None),
        (r"There are \boxed{14} hens. There are \boxed{6} goats.", FARM, 14),
        (r"There are \boxed{14} hens, and so \boxed{6} goats.", FARM, 14),
        (r"There are \boxed{14} hens or \boxed{15} hens.", FARM, None),
        (r"There are \boxed{14} hens. Wait, I correct this to \boxed{15} birds.", FARM, 15),
        (r"It is \boxed{2 \ln 3} or \boxed{5}.", "", None),
        (r"Naively it is \boxed{9}. But two were counted twice, so there are 7.", "", 7),
        (r"It is \boxed{9}. But if order mattered, so that ties count, we had 18.", "", 9),
        (r"It is \boxed{9}. Two are counted twice, so the final answer is \boxed{", "", None),
        ("Final Answer:\nThe 3 tickets cost\n$$27$$", "", 27),
        ("Final Answer:\nThe cost of 3 tickets is:\n$$27$$", "", 27),
        ("The answer is 13 (pupils) - 8 (girls) = 5 boys.", "", 5),
        ("The answer is 5 boys + 8 girls.", "", None),
        ("The answer is 5 boys plus 8 girls = 13.", "", 13),
        ("The answer is 13 (pupils) - 8 (girls).", "", None),
        ("There are 6 red pens, for a total of 10 pens.", "How many red and blue pens?", 10),
        ("The needle points at minus 6.", "", -6),
        ("The needle indicates minus 6.", "", None),
        ("So the length is 8 times the radius.", "", None),
        ("So the length is 8 times the radius.", "How many times the radius is it?", 8),
        (
            "Try 90%. So the confidence level is 95%.",
            "Find the confidence level.",
            Fraction(19, 20),
        ),
        ("先有5个。答案是三。", "", None),
        ("So 5 hens lay #### 35 eggs in 7 days.", "", 35),
        ("#### 3 ways to count\nWe list them all, and find 12.", "", 12),
        ("Here is the plan. #### 2 Add the girls\nThat makes 29.", "", 29),
        (r"So \boxed{\frac{3 \text{ million}}{2}}.", "", 1_500_000),
        pytest.param(
            r"\boxed{5} Wait, the answer is 6. " + "And so on. " * 1000, "", None, id="far"
        ),
    ],
)
def test_grade_selects_value_from_reply_and_problem(response, problem, value):
    number = grade(response, "1", problem=problem).number
    assert (number and number.value) == value


def test_grade_cut_off_reply_with_later_calculation_has_no_answer():
    assert (
        grade(r"I get \boxed{5}. The other tap adds 5 + 2 = 7 and", "5", "length").outcome
        == "cut off"
    )
    assert grade(r"I get \boxed{5}. This holds as 3 + 2 = 5 and", "5", "length").is_correct


@pytest.mark.parametrize(
    "unit", ["= 5 + 9 ", "0", "So the total is 14. ", "a b c d e f " * 9 + "g "]
)
def test_grade_treats_loop_without_finish_reason_as_cut_off(unit):
    response = "The total is 14" + (" " + unit * 200)[:-1]
    assert grade(response, "14").outcome == "cut off"
    assert grade(r"So \boxed{14}. " + unit * 200, "14").is_correct
    assert grade(r"So \boxed{14}. That is wrong. " + unit * 200, "14").outcome == "cut off"


@pytest.mark.parametrize("padding", ["\n", "<pad>"])
def test_grade_does_not_treat_padding_as_loop(padding):
    assert grade("So the total is 14.\n" + padding * 300, "14").is_correct


def test_grade_ignores_box_that_repeats_stated_confidence():
    assert not grade(r"It does not exist. My confidence is 0%. So \boxed{0\%}", "0").is_correct
    assert grade(r"So \boxed{-2}. My confidence is 100%. \boxed{100}", "-2").is_correct
    assert grade(r"The sum is 100. My confidence is 100%. \boxed{100}", "100").is_correct


@pytest.mark.parametrize("gold", ["10^{400}/7", "7/10^{400}", "3^{5000}/2^{3000}", "e^{900}"])
def test_grade_compares_huge_fractions(gold):
    assert grade(rf"\boxed{{{gold}}}", gold).is_correct
    for answer in (f"2 * {gold}", "0", "0.5", "1.5e300"):
        assert grade(rf"\boxed{{{answer}}}", gold).outcome == "wrong"


def test_grade_batch_restores_cached_grades(empty_cache, monkeypatch):
    inputs = [
        GradingInput(r"\boxed{0.33}", Fraction(1, 3)),
        GradingInput(r"\boxed{\sqrt{2} \cdot 7^{6000}}", 0.5),
        GradingInput(r"\boxed{6, 0}", "0,6"),
        GradingInput("So we", "1", "length"),
    ]
    grades = grade_batch(inputs)
    assert [verdict.outcome for verdict in grades] == ["correct", "wrong", "correct", "cut off"]
    assert grades[:2] == [grade(*grading_input) for grading_input in inputs[:2]]
    monkeypatch.setattr(grader, "_grade_input", None)
    assert grade_batch(inputs) == grades


@pytest.mark.parametrize(
    "gold",
    [
        "",
        "N/A",
        "None",
        "10 to 12",
        "3 or more",
        "2 hours 30 minutes",
        "Domain: $[0, 1]$",
        "$x = 2k$ for all integers $k$",
        "The series converges for all real values",
        r"\frac{x}{",
    ],
)
def test_is_gradable_rejects_prose_and_malformed_golds(gold):
    assert not is_gradable(gold)


def test_is_gradable_starts_no_worker_without_formula(monkeypatch):
    monkeypatch.setattr(symbolic_comparison, "call_worker", None)
    assert all(map(is_gradable, ["17/3", "(7, -9]", r"7\text{ feet}", "x = 7", "Oslo", "71_8"]))


@pytest.mark.slow
def test_grade_accepts_math500_solutions_for_their_own_answers_only():
    rows = read_jsonl(require_shared_data("math500_test.jsonl"))
    assert all(
        grade(row["solution"], row["answer"], None, row["problem"]).is_correct for row in rows
    )
    symbolic_rows = [row for row in rows if not parse_number(row["answer"])]
    for row, next_row in pairwise(sorted(symbolic_rows, key=lambda row: row["answer"])):
        is_same_answer = row["answer"].replace(" ", "") == next_row["answer"].replace(" ", "")
        assert grade(row["solution"], next_row["answer"]).is_correct == is_same_answer
