"""Scenes in which things or people are drawn from a container."""

import re
from dataclasses import replace
from fractions import Fraction

from mathsim_utils.data.generator.grammar import ORDINALS, Kind, conjugate, join_series, make_plural
from mathsim_utils.data.generator.scene import Referent, Scene, render_numbering
from mathsim_utils.data.generator.stories import Story
from mathsim_utils.data.generator.structure import KINDS, Structure
from mathsim_utils.data.generator.templates import TemplateRenderer

_WITHOUT_REPLACEMENT = ", without replacement"


class UrnSceneBuilder:
    """A builder of the scene for draws from one or two containers."""

    def __init__(self, structure: Structure, story: Story, renderer: TemplateRenderer) -> None:
        self.structure, self.story, self.renderer = structure, story, renderer
        self.item, self.items, self.participle = (
            renderer.slots[s] for s in ("item", "items", "done")
        )
        within, _, self.container = renderer.fill(story.container).split(" ", 2)
        holds = conjugate(renderer.fill(story.holds), False)
        renderer.slots |= {"in": within, "vessel": self.container, "holds": holds}
        renderer.slots["which"] = "whom" if story.is_people else "which"
        self.kinds = self._choose_kinds()

    def _choose_kinds(self) -> list[Kind]:
        story, group = self.story, self.structure.groups[0]
        if story.decks:
            specs = self.renderer.choose_option("deck", story.decks[" ".join(map(str, group))])
            return list(map(Kind.parse, specs))
        specs = [f"be {word}; {word} {self.item}" for word in story.adjectives]
        specs += [f"be a {noun}/be {make_plural(noun)}; {noun}" for noun in story.nouns]
        if self.structure.is_numbered:
            return []
        if story.has_rare_kind:
            return list(map(Kind.parse, specs[:: 1 if group[0] <= group[1] else -1]))
        return list(map(Kind.parse, self.renderer.create_rng("kinds").sample(specs, len(group))))

    def render_item_count(self, count: int) -> str:
        """Return a phrase such as "a marble" or "three marbles"."""
        if count == 1:
            return self.renderer.fill("[a|a|one] $item")
        return f"{self.renderer.format_number(count)} {self.items}"

    def render_contents(
        self, group: tuple[Fraction, ...], container_phrase: str
    ) -> tuple[str, str]:
        """Return a sentence on what a container holds, and the same as a noun phrase if it has one."""
        structure, renderer = self.structure, self.renderer
        is_small = all(structure.count_items(group) <= 20 for group in structure.groups)

        def format_count(count: int | Fraction) -> str:
            return renderer.format_number(count, "stock") if is_small else str(count)

        total = format_count(structure.count_items(group)) if structure.states_total else ""
        slots = {"place": container_phrase, "total": total}
        entry = "total" if total else "plain"
        if self.story.decks:
            return "", renderer.render(f"deck.{entry}")
        if structure.is_numbered:
            is_distinct = len(set(group)) == len(group)
            slots["numbers"] = render_numbering(renderer, group)
            slots["each_"] = f", one {self.item} for each number" if is_distinct else ""
            entry = f"numbered_{entry}"
        else:
            is_share = structure.population == "shares"
            amounts = renderer.format_shares(group) if is_share else list(map(format_count, group))
            pairs = list(zip(amounts, self.kinds, strict=True))
            slots["list"] = join_series([f"{amount} {kind.nouns}" for amount, kind in pairs])
            if self.story.adjectives and renderer.draw_boolean("short list", 0.5):
                omitted = len(group) if total else len(group) - 1
                slots["list"] = slots["list"].replace(f" {self.items}", "", omitted)
            if renderer.draw_boolean("remainder", 0.6):
                pairs[-1] = (renderer.render("remainder.any"), pairs[-1][1])
            if is_share:
                entry, pairs[0] = "shares", (f"{pairs[0][0]} of the {self.items}", pairs[0][1])
            slots["parts"] = join_series([f"{amount} {kind.do}" for amount, kind in pairs])
        sentence = renderer.render(f"stock.{entry}", **slots)
        return sentence, renderer.render(f"source.{entry}", **slots)

    def render_draw(self, count: int, source: str = "", manner: str = "", what: str = "") -> str:
        """Return the clause in which `count` items, or `what`, are drawn from `source`."""
        return self.renderer.render(
            "draw.active" if self.renderer.slots["actor"] else "draw.passive",
            what=what or self.render_item_count(count),
            source_=source and f" from {source}",
            manner_=manner,
            **{"is": "is" if count == 1 else "are"},
        )

    def render_follow_up(self, verb: str, participle: str, count: int, destination: str) -> str:
        """Return what is done with the drawn items, in the voice of the draw."""
        if not (actor := self.renderer.slots["actor"]):
            return f" and {participle} {destination}"
        pronoun = "them" if count > 1 else "that person" if self.story.is_people else "it"
        return f" and {conjugate(verb, actor == 'you')} {pronoun} {destination}"

    def render_replacement(self) -> tuple[str, list[str]]:
        """Return whether items are replaced, as the end of the draw's clause and as any notes."""
        structure, story, renderer = self.structure, self.story, self.renderer
        size, is_replaced = structure.sizes[0], structure.scheme == "replaced"
        if size == 1:
            return "", []
        entry = "replaced" if is_replaced else "kept"
        if story.is_people:
            entry += "_people"
        if not (is_replaced or structure.is_ordered) and renderer.draw_boolean("implied", 0.5):
            purpose = renderer.render_one_of("purpose", story.purposes)
            return renderer.render("implied.any", purpose=purpose), []
        if renderer.draw_boolean("note", 0.35):
            return renderer.render("order.any"), [renderer.render(f"note.{entry}")]
        return renderer.render(f"manner.{entry}", order=renderer.render("order.any")), []

    def build_referent(self, size: int, label: str = "") -> Referent:
        """Return a draw's noun phrases. A `label` such as "first {} drawn" tells two draws apart."""
        renderer, unit = self.renderer, self.item
        if self.structure.is_numbered and renderer.draw_boolean("as numbers", 0.5):
            unit = "number"
        n = renderer.format_number(size)
        if label:
            first_mention = "the " + label.format(unit if size == 1 else f"{n} {make_plural(unit)}")
        elif self.story.is_people and self.structure.scheme == "replaced":
            return Referent(f"the {n} {renderer.fill('[picks|choices]')}", "them", "pick")
        else:
            entry = "one" if size == 1 else "several"
            first_mention = renderer.render(
                f"drawn.{entry}", unit=unit, units=make_plural(unit), n=n
            )
        noun = "numbers" if size > 1 else "number"
        numbers = first_mention if unit == "number" else f"the {noun} on {first_mention}"
        if label:
            return Referent(first_mention, first_mention, numbers=numbers)
        later_mention = f"the {unit}" if size == 1 else f"these {make_plural(unit)}"
        return Referent(first_mention, later_mention, unit, True, numbers)

    def build_two_draw_scene(self, setup: list[str], source: str) -> Scene:
        """Build the scene for a draw, and a second from the remaining items."""
        renderer, (size, second_size) = self.renderer, self.structure.sizes
        second_items = (
            f"{renderer.format_number(second_size)} more {self.items}"
            if second_size > 1
            else f"another {self.item}"
        )
        follow_up = self.render_follow_up("set", "set", size, renderer.fill("[aside|to one side]"))
        first = self.render_draw(
            size, source, renderer.render("errand.any") if self.story.is_people else follow_up
        )
        second = self.render_draw(
            second_size,
            renderer.render("left.any"),
            _WITHOUT_REPLACEMENT if second_size > 1 else "",
            second_items,
        )
        ordinals = ("first", "second" if size + second_size == 2 else "last")
        labels = [f"{ordinal} {{}} {self.participle}" for ordinal in ordinals]
        referents = list(map(self.build_referent, (size, second_size), labels))
        return Scene(setup, [first, renderer.render("then.any", step=second)], referents)

    def build_one_container_scene(self) -> Scene:
        """Build the scene for draws from one container."""
        structure, renderer, size = self.structure, self.renderer, self.structure.sizes[0]
        contents, source = self.render_contents(structure.groups[0], f"a {self.container}")
        short_source = source
        if contents:
            short_source = f"the {self.container}" if renderer.draw_boolean("home", 0.5) else ""
        setup = [contents] if contents else []
        if structure.scheme == "rest":
            return self.build_two_draw_scene(setup, short_source)
        if size == 1 and contents and renderer.draw_boolean("no step", 0.2):
            return Scene(setup, [], [Referent(renderer.render("unseen.any"), f"the {self.item}")])
        referents = [self.build_referent(size)]
        team = renderer.render_one_of("team", self.story.teams, n=renderer.format_number(size))
        is_team = structure.scheme == "once" and size > 1 and not structure.is_ordered
        if team and is_team and renderer.draw_boolean("team or not", 0.5):
            summary = source and self.render_draw(1, source, what=team)
            return Scene(
                setup, [self.render_draw(1, short_source, what=team)], referents, summary=summary
            )
        (manner, notes), summary = self.render_replacement(), ""
        # Before a long source only a short manner reads well, and after it none does.
        if source and not re.search(r"\b(each|no\w*|and)\b", manner):
            comma = "," if "," in manner else ""
            summary = f"{self.render_draw(size, '', manner)}{comma} from {source}"
        steps = [self.render_draw(size, short_source, manner)]
        return Scene(setup, steps, referents, summary=summary, notes=notes)

    def build_two_container_scene(self) -> Scene:
        """Build the scene for a draw from each of two containers, or a transfer between them."""
        structure, renderer = self.structure, self.renderer
        is_lettered = renderer.draw_boolean("letters", 0.4)
        first, second = containers = [
            f"{self.container} {'AB'[index]}"
            if is_lettered
            else f"the {ORDINALS[index]} {self.container}"
            for index in range(2)
        ]
        setup = [
            self.render_contents(*pair)[0]
            for pair in zip(structure.groups, containers, strict=True)
        ]
        if not is_lettered:
            setup.insert(0, renderer.render("pair.any", vessels=make_plural(self.container)))
        second_size = structure.sizes[1]
        manner = _WITHOUT_REPLACEMENT if second_size > 1 else ""
        if structure.scheme == "transfer":
            transfer = self.render_draw(
                1, first, self.render_follow_up("move", "moved", 1, f"to {second}")
            )
            steps = [
                transfer,
                renderer.render("then.any", step=self.render_draw(second_size, second, manner)),
            ]
            referent = self.build_referent(second_size, f"{{}} {self.participle} from {second}")
            return Scene(setup, steps, [referent, referent])
        second_count = renderer.format_number(second_size) if second_size > 1 else "one"
        source = f"{first} and {second_count} from {second}"
        if second_size == 1 and renderer.draw_boolean("each", 0.6):
            source = f"each {self.container}"
        step = self.render_draw(1, source, manner, f"one {self.item}")
        referents = map(
            self.build_referent,
            (1, second_size),
            [f"{{}} from {container_phrase}" for container_phrase in containers],
        )
        return Scene(setup, [step], [*referents, self.build_referent(structure.sizes[2])])

    def build_scene(self) -> Scene:
        """Build the scene, with the vocabulary for its question."""
        structure, story, renderer = self.structure, self.story, self.renderer
        scene = (
            self.build_one_container_scene()
            if len(structure.groups) == 1
            else self.build_two_container_scene()
        )
        is_named_by_number = (
            structure.is_numbered and renderer.draw_boolean("as numbers", 0.5) and scene.steps
        )
        names_faces = any(kind.noun == "face card" for kind in self.kinds)
        gerund_frames = ["$doing $what"] if story.is_people else ["$doing $what", "getting $what"]
        return replace(
            scene,
            kinds=dict(zip(KINDS, self.kinds, strict=False)),
            reminder=renderer.render("faces.any") if names_faces else "",
            statement_frames=["$what $is $done", "$actor $takes $what", "$what $is $done"],
            gerund_frames=gerund_frames,
            likeness="" if structure.is_numbered else renderer.fill(story.likeness),
            number_verb="be" if is_named_by_number else "have",
            has_container=True,
            repeats=structure.scheme == "replaced",
        )
