"""Clauses in English, as statements ("both are red") or as gerunds ("drawing two red marbles")."""

import re

from mathsim_utils.data.generator.enumeration import can_both_hold
from mathsim_utils.data.generator.grammar import (
    NUMBERS,
    ORDINALS,
    Kind,
    conjugate,
    format_repetitions,
    make_plural,
)
from mathsim_utils.data.generator.scene import Scene
from mathsim_utils.data.generator.structure import (
    AGGREGATES,
    AS_COUNT,
    COUNTS,
    LIKENESSES,
    PARITIES,
    Clause,
    Structure,
)
from mathsim_utils.data.generator.templates import TemplateRenderer

_FOLLOWS_A_NOUN = re.compile("(greater|less|larger|smaller|higher|lower|above|below|over|under) ")


class ClauseRenderer:
    """A renderer of clauses. Call it in the order of the text, since later clauses refer back."""

    def __init__(self, structure: Structure, scene: Scene, renderer: TemplateRenderer) -> None:
        self.structure, self.scene, self.renderer = structure, scene, renderer
        self.mentioned: set[int] = set()

    def render_reference(self, clause: Clause) -> str:
        """Return the noun phrase for the clause's draw, which is shorter after the first mention."""
        referent, is_mentioned = self.scene.referents[clause.draw], clause.draw in self.mentioned
        self.mentioned.add(clause.draw)
        return referent.later_mention if is_mentioned else referent.first_mention

    def get_draw_size(self, clause: Clause) -> int:
        """Return how many items the clause's draw has."""
        return self.structure.sizes[clause.draw]

    def render_comparison(self, clause: Clause) -> str:
        """Return the clause's test, such as "at least 2" or "even"."""
        if clause.test in PARITIES:
            return self.renderer.render(f"test.{clause.test}")
        # Counts and aggregates compare in the same words: "the number of heads is at least 2".
        entry = "unequal" if clause.negated else AS_COUNT.get(clause.test, clause.name)
        return self.renderer.render(f"test.{entry}", n=str(clause.number))

    def describe_value(self, value: str) -> Kind:
        """Return the phrases for an item that has `value`."""
        if not self.structure.is_numbered:
            return self.scene.kinds[value]
        noun = "six" if value == "6" and self.renderer.draw_boolean("six", 0.6) else value
        if self.scene.number_verb == "have":
            return Kind.parse(f"{self.renderer.fill('[be numbered|bear the number]')} {value}")
        plural_suffix = f"/be {make_plural(noun)}" if self.scene.number_verb == "be" else ""
        return Kind.parse(f"{self.scene.number_verb} a {noun}{plural_suffix}; {noun}")

    def describe_trait(self, clause: Clause) -> Kind:
        """Return the phrases for an item that satisfies the clause."""
        verb, trait = self.scene.number_verb, clause.trait
        if not trait:
            test = self.render_comparison(clause)
            noun = f"number {test}" if _FOLLOWS_A_NOUN.match(test) else f"number that is {test}"
            phrase = f"be {test}" if verb == "be" else f"{verb} a {noun}"
            return Kind(phrase, phrase, noun)
        if trait.test in PARITIES:
            word = trait.test.removeprefix("is_")
            noun_phrases = f"{verb} a {word} number/{verb} {word} numbers"
            phrase = f"be {word}" if verb == "be" else noun_phrases
            return Kind.parse(f"{phrase}; {word} number")
        first, *alternatives = map(self.describe_value, trait.values)
        if alternatives:
            return first.to_disjunction(*alternatives)
        return first.to_negation() if trait.test == "not" else first

    def render_outcome(self, clause: Clause) -> tuple[str, bool, str]:
        """Return the outcome as a noun phrase, whether that is plural, and a suffix such as "twice".

        The phrase is empty if the clause has no such form.
        """
        renderer, size, name = self.renderer, self.get_draw_size(clause), clause.name
        if name in ("nth", *LIKENESSES) or clause.negated:
            return "", False, ""
        if name in AGGREGATES and size > 1:
            entry = "parity" if clause.test in PARITIES else AS_COUNT[clause.test]
            noun = {"sum": renderer.fill("[sum|total]"), "product": "product"}.get(name, "")
            slots = {"noun": noun, "n": str(clause.number), "word": clause.test[3:]}
            return renderer.render(f"score.{entry}", **slots), False, ""
        kind = self.describe_trait(clause)
        if size == 1 or not kind.nouns:
            return f"a {kind.noun}" if kind.noun and size == 1 else "", False, ""
        count = clause.number or (1 if name == "some" else size)
        n = (
            NUMBERS[count]
            if self.structure.is_numbered or count == 1
            else renderer.format_number(count)
        )
        if self.scene.repeats and renderer.draw_boolean("times", 0.35):
            entry = "atleast" if name == "some" else name
            several = n if count > 1 else ""
            if frequency := renderer.render(
                f"times.{entry}", times=format_repetitions(count, n), n=several
            ):
                return f"a {kind.noun}", False, f" {frequency}"
        if name in ("all", "none"):
            only = "only" if self.scene.has_container else ""
            return renderer.render(f"haul.{name}", nouns=kind.nouns, n=n, only=only), True, ""
        amount, is_plural = self.render_amount(clause)
        return f"{amount} {kind.nouns if is_plural else kind.noun}", is_plural, ""

    def render_amount(self, clause: Clause) -> tuple[str, bool]:
        """Return the clause's quantity, such as "at least two", and whether it takes a plural."""
        count = clause.number or 1
        n = (
            NUMBERS[count]
            if self.structure.is_numbered or count == 1
            else self.renderer.format_number(count)
        )
        amount = self.renderer.render(f"amount.{clause.name}", n=n, several=n if count > 1 else "")
        return amount, not amount.endswith("one")

    def render_in_frame(self, clause: Clause, frames: list[str]) -> str:
        """Return the outcome in one of `frames`, such as "drawing $what", or "" if none applies."""
        outcome, is_plural, frequency = self.render_outcome(clause)
        if not (outcome and self.scene.referents[clause.draw].is_only_draw):
            return ""
        if (
            clause.name in AGGREGATES
            and self.get_draw_size(clause) > 1
            and self.scene.has_container
        ):
            frames = [frame for frame in frames if "getting" in frame]  # nobody picks a sum
        slots = {
            "what": outcome,
            "is": "are" if is_plural else "is",
            "s_": "" if is_plural else "s",
        }
        text = self.renderer.render_one_of("frame", frames, **slots)
        return text and text + frequency

    def render_quantified(self, clause: Clause) -> str:
        """Return the clause with a quantifier, as in "at least two of them are red"."""
        renderer, size, kind = (
            self.renderer,
            self.get_draw_size(clause),
            self.describe_trait(clause),
        )
        if clause.name == "nth":
            return self.render_position(clause, kind)
        referent = self.scene.referents[clause.draw]
        slots = {"does": kind.does, "do": kind.do, "them": self.render_reference(clause)}
        if size == 1:
            return f"{slots['them']} {kind.does}"
        if clause.name in ("all", "none"):
            entry = "not_all" if clause.negated else clause.name
            denial = conjugate(f"not {kind.many}", True).replace(" not ", " not both ", 1)
            slots |= self.get_draw_slots(clause) | {"denial": denial}
            if size == 2:
                entry += "_of_two"
            return renderer.render(f"every.{entry}", **slots)
        can_use_count = clause.name in COUNTS and kind.nouns and not self.structure.is_numbered
        if can_use_count and renderer.draw_boolean("tally", 0.2):
            return f"the number of {kind.nouns} among {slots['them']} is {self.render_comparison(clause)}"
        amount, is_plural = self.render_amount(clause)
        noun = f"of {slots['them']}"
        if referent.unit and not self.scene.has_container and renderer.draw_boolean("bare", 0.4):
            noun = make_plural(referent.unit) if is_plural else referent.unit
        return f"{amount} {noun} {kind.do if is_plural else kind.does}"

    def render_position(self, clause: Clause, kind: Kind, is_short: bool = False) -> str:
        """Return a clause about one position, as in "the second marble is red"."""
        is_last = clause.number == self.get_draw_size(clause) > 2 and self.renderer.draw_boolean(
            "last", 0.4
        )
        ordinal = "last" if is_last else ORDINALS[clause.number - 1]
        unit = self.scene.referents[clause.draw].unit
        if self.scene.has_container and unit != "pick":
            unit += self.renderer.fill("[| $done]")
        return f"the {ordinal} {kind.does}" if is_short else f"the {ordinal} {unit} {kind.does}"

    def get_draw_slots(self, clause: Clause) -> dict[str, str]:
        """Return the template slots for the size and the unit of the clause's draw."""
        unit = self.scene.referents[clause.draw].unit
        n = self.renderer.format_number(self.get_draw_size(clause))
        return {"n": n, "unit": unit, "units": unit and make_plural(unit)}

    def render_likeness(self, clause: Clause) -> str:
        """Return a clause that says that the items are all the same, or all different."""
        numbers, reference = (
            self.scene.referents[clause.draw].numbers,
            self.render_reference(clause),
        )
        entry = "not_same" if clause.negated else clause.name
        if self.get_draw_size(clause) == 2:
            entry += "_of_two"
        if self.structure.is_numbered:
            return self.renderer.render(f"numbers.{entry}", numbers=numbers)
        verb, _, attribute = self.scene.likeness.partition(" the same ")
        head, _, preposition = verb.partition(" ")
        slots = {"verb": conjugate(head, True), "denial": conjugate(f"not {head} ", True).strip()}
        if head != "be":
            slots |= {"denial": "do not", "before_": f" {head}"}
        same, different = (
            f"{preposition} the same {attribute}",
            f"{preposition} different {make_plural(attribute)}",
        )
        slots = {"before_": "", "same": same.strip(), "different": different.strip()} | slots
        slots |= self.get_draw_slots(clause)
        slots["attribute"] = attribute if self.scene.has_container else ""
        reference = f"the {slots['units']}" if reference == "them" else reference
        return self.renderer.render(f"likeness.{entry}", them=reference, **slots)

    def render_aggregate(self, clause: Clause) -> str:
        """Return a clause about the sum, product, maximum or minimum of the numbers drawn."""
        numbers = self.scene.referents[clause.draw].numbers
        if clause.draw in self.mentioned and len(self.structure.sizes) == 1:
            numbers = self.renderer.fill("[the|these] numbers")
        self.mentioned.add(clause.draw)
        test = self.render_comparison(clause)
        amount = test if re.match(r"\d|at |exactly|more |less than \d|no ", test) else ""
        slots = {"numbers": numbers, "test": test, "amount": amount}
        if self.get_draw_size(clause) > 2:
            slots["several"] = numbers
        elif self.structure.scheme == "once":
            slots["two"] = numbers  # "the larger" would suggest that they cannot be equal
        return self.renderer.render(f"aggregate.{clause.name}", **slots)

    def render_statement(self, clause: Clause) -> str:
        """Return any clause as a statement."""
        is_alone = len(self.structure.question) == 1 or self.get_draw_size(clause) > 1
        is_framed = is_alone and self.renderer.draw_boolean(f"framed {len(self.mentioned)}", 0.35)
        if is_framed and (text := self.render_in_frame(clause, self.scene.statement_frames)):
            return text
        if clause.name in LIKENESSES:
            return self.render_likeness(clause)
        if clause.name in AGGREGATES and self.get_draw_size(clause) > 1:
            return self.render_aggregate(clause)
        return self.render_quantified(clause)

    def render_count_list(self) -> str:
        """Return the counts of one draw as one gerund, or "" if the question has other clauses.

        An example is "drawing exactly two red marbles and at most one blue marble".
        """
        question = self.structure.question
        outcomes = [
            self.render_outcome(clause) for clause in question if clause.name in (*COUNTS, "some")
        ]
        nouns = [outcome for outcome, _, frequency in outcomes if outcome and not frequency]
        is_only_draw = all(self.scene.referents[clause.draw].is_only_draw for clause in question)
        if self.structure.connective == "and" and is_only_draw and len(nouns) == len(question):
            return self.renderer.render_one_of(
                "frame", self.scene.gerund_frames, what=" and ".join(nouns)
            )
        return ""

    def render_two_attributes(self) -> str:
        """Return the predicate of a question about both attributes of one item."""
        traits = [clause.trait for clause in self.structure.question if clause.trait]
        first, second = (self.describe_trait(clause).does for clause in self.structure.question)
        first_phrase, second_phrase = (
            self.describe_value(trait.values[0]).does for trait in traits
        )
        entry = "_".join([self.structure.connective, *(t.test for t in traits if t.test == "not")])
        (verb, _, first_complement), (other_verb, _, second_complement) = (
            first_phrase.partition(" "),
            second_phrase.partition(" "),
        )
        slots = {
            "first": first,
            "second": second,
            "this": first_complement,
            "that": second_complement,
        }
        slots["verb"] = verb if verb == other_verb else ""
        return self.renderer.render(f"attributes.{entry}", **slots)

    def render_query_event(self) -> str:
        """Return the question's event, as it follows "the probability"."""
        structure, renderer = self.structure, self.renderer
        first, *later_clauses = structure.question
        if not later_clauses:
            gerund = renderer.draw_boolean("gerund", 0.4) and self.render_in_frame(
                first, self.scene.gerund_frames
            )
            return f"of {gerund}" if gerund else f"that {self.render_statement(first)}"
        if structure.has_two_attributes:
            return f"that {self.render_reference(first)} {self.render_two_attributes()}"
        if renderer.draw_boolean("listed", 0.7) and (count_list := self.render_count_list()):
            return f"of {count_list}"
        parts, is_brief = [self.render_statement(first)], renderer.draw_boolean("brief", 0.6)
        for previous, clause in zip(structure.question, later_clauses, strict=False):
            if previous.name == clause.name == "nth" and is_brief:
                parts.append(
                    self.render_position(clause, self.describe_trait(clause), is_short=True)
                )
            else:
                parts.append(self.render_statement(clause))
        if len(parts) == 3:
            return f"that {parts[0]}, {parts[1]} and {parts[2]}"
        has_only_positions = {c.name for c in structure.question} == {"nth"}
        entry = f"{structure.connective}_plain" if has_only_positions else structure.connective
        overlap = renderer.render("overlap.any") if can_both_hold(structure) else ""
        return renderer.render(f"joined.{entry}", first=parts[0], second=parts[1], overlap_=overlap)
