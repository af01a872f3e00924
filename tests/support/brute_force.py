"""The probability of a generated program by enumeration, sharing no code with the generator."""

from collections import Counter, defaultdict
from fractions import Fraction
from math import prod

from problog.logic import term2list
from problog.program import PrologString


def get_functor(term):
    return str(term.functor).strip("'")


def enumerate_draws(population, count, with_replacement):
    """Yield each sequence of `count` values, its probability, and the remaining population."""
    if count == 0:
        yield (), Fraction(1), population
        return
    for value, amount in population.items():
        if amount:
            remaining = population if with_replacement else {**population, value: amount - 1}
            for tail, probability, rest in enumerate_draws(remaining, count - 1, with_replacement):
                yield (value, *tail), probability * Fraction(amount, sum(population.values())), rest


def has_trait(value, trait):
    match get_functor(trait):
        case "not":
            return not has_trait(value, trait.args[0])
        case "or":
            return any(has_trait(value, part) for part in trait.args)
        case "is_even" | "is_odd":
            return int(value) % 2 == (get_functor(trait) == "is_odd")
    return get_functor(trait) in value.split("&")


def evaluate_event(term, world):
    args = term.args
    match get_functor(term):
        case "not":
            return not evaluate_event(args[0], world)
        case "and":
            return evaluate_event(args[0], world) and evaluate_event(args[1], world)
        case "or":
            return evaluate_event(args[0], world) or evaluate_event(args[1], world)
        case "nth":
            return has_trait(world[str(args[1])][int(args[0]) - 1], args[2])
        case "all_same":
            return len(set(world[str(args[0])])) == 1
        case "all_diff":
            return max(Counter(world[str(args[0])]).values()) == 1
        case "aggcmp":
            total = {"sum": sum, "product": prod, "max": max, "min": min}[get_functor(args[2])](
                map(int, world[str(args[0])])
            )
            if len(args) == 4:
                return has_trait(total, args[3])
            difference = total - int(args[4])
            comparisons = {
                "=:=": difference == 0,
                ">=": difference >= 0,
                "=<": difference <= 0,
                ">": difference > 0,
                "<": difference < 0,
            }
            return comparisons[get_functor(args[3])]
    values = world[str(args[-2])]
    match_count = sum(has_trait(value, args[-1]) for value in values)
    if len(args) == 2:
        return {
            "all": match_count == len(values),
            "some": match_count > 0,
            "none": match_count == 0,
        }[get_functor(term)]
    difference = match_count - int(args[0])
    comparisons = {
        "exactly": difference == 0,
        "atleast": difference >= 0,
        "atmost": difference <= 0,
    }
    return (comparisons | {"more_than": difference > 0, "less_than": difference < 0})[
        get_functor(term)
    ]


def build_contingency_table(population, total):
    """Return the four cells of two attributes (a or b, x or y) from the declared amounts."""
    ax = population["and(a,x)"]
    bx = population["x"] - ax if "x" in population else population["and(b,x)"]
    return {"a&x": ax, "a&y": population["a"] - ax, "b&x": bx, "b&y": total - population["a"] - bx}


def read_populations(facts):
    populations = defaultdict(dict)
    for fact in facts:
        if get_functor(fact) == "given":
            amount, group, value = fact.args[0].args
            population = populations[str(group)]
            if get_functor(amount) == "rel":
                share, _, *within = amount.args
                part = population[str(within[0])] if within else 1
                population[str(value)] = Fraction(*map(int, share.args)) * part
            else:
                population[str(value)] = int(amount)
    sizes = {str(fact.args[0]): int(fact.args[1]) for fact in facts if get_functor(fact) == "size"}
    for group, population in populations.items():
        if "and(a,x)" in population:
            populations[group] = build_contingency_table(population, sizes.get(group, 1))
        elif group in sizes:
            population["other"] = sizes[group] - sum(population.values())
    return populations


def list_elements(part):
    """Return the elements of a draw (a tuple) or of a population (counts by value)."""
    return part if isinstance(part, tuple) else tuple(Counter(part).elements())


def compute_probability(program):
    facts = list(PrologString(program))
    populations = read_populations(facts)
    worlds = [(dict(populations), Fraction(1))]
    for fact in facts:
        if get_functor(fact) in ("take", "take_wr"):
            source, target, count = map(str, fact.args)
            worlds = [
                (world | {target: values, f"rest({target})": rest}, weight * probability)
                for world, weight in worlds
                for values, probability, rest in enumerate_draws(
                    dict(Counter(world[source])), int(count), get_functor(fact) == "take_wr"
                )
            ]
        elif get_functor(fact) == "union":
            for world, _ in worlds:
                parts = term2list(fact.args[1])
                world[str(fact.args[0])] = sum(
                    (list_elements(world[str(part)]) for part in parts), ()
                )
        elif get_functor(fact) == "observe":
            worlds = [
                (world, weight) for world, weight in worlds if evaluate_event(fact.args[0], world)
            ]
    [question] = [fact.args[0] for fact in facts if get_functor(fact) == "probability"]
    event_weight = sum(weight for world, weight in worlds if evaluate_event(question, world))
    return event_weight / sum(weight for _, weight in worlds)
