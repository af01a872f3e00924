"""Scenes with no container to draw from: dice and spinners, trials, competitors and surveys."""

from dataclasses import replace

from mathsim_utils.data.generator.grammar import (
    NUMBERS,
    ORDINALS,
    Kind,
    format_repetitions,
    join_series,
    make_plural,
)
from mathsim_utils.data.generator.scene import Referent, Scene, render_numbering
from mathsim_utils.data.generator.stories import Story
from mathsim_utils.data.generator.structure import Structure
from mathsim_utils.data.generator.templates import TemplateRenderer


def _parse_kinds(story: Story, renderer: TemplateRenderer, values: str) -> dict[str, Kind]:
    return dict(zip(values, (Kind.parse(renderer.fill(spec)) for spec in story.kinds), strict=True))


def _build_repetition_slots(structure: Structure, renderer: TemplateRenderer) -> dict[str, str]:
    """Return the template slots that say how often the trial is repeated."""
    size = structure.sizes[0]
    n = renderer.format_number(size)
    order = renderer.render("order.any") if structure.is_ordered else ""
    counts = {"n": n, "one": ""} if size > 1 else {"n": "", "one": "one"}
    return counts | {"times": format_repetitions(size, n), "order_": order}


def _describe_faces(
    structure: Structure, story: Story, renderer: TemplateRenderer, device: int = 0
) -> str:
    group = structure.groups[device]
    count = f"{renderer.format_number(len(group), 'stock')} " if structure.states_total else ""
    parts, verb = renderer.fill(story.parts), renderer.render("marked.any")
    return f"{count}{parts} {verb} {render_numbering(renderer, group)}"


def _describe_device(
    structure: Structure, story: Story, renderer: TemplateRenderer, noun: str
) -> str:
    """Return the noun phrase for a device. An ordinary die needs no description of its faces."""
    is_ordinary = story.name == "dice" and structure.groups[0] == tuple(range(1, 7))
    if is_ordinary and renderer.draw_boolean("known", 0.85):
        return renderer.render(f"dice.{'total' if structure.states_total else 'plain'}", noun=noun)
    features = _describe_faces(structure, story, renderer)
    if noun == renderer.slots["item"]:
        return f"fair {noun} with {features}"
    return f"fair {noun}, each with {features},"


def build_device_scene(structure: Structure, story: Story, renderer: TemplateRenderer) -> Scene:
    """Build the scene for dice, spinners or wheels."""
    item, items, verb = (renderer.slots[slot] for slot in ("item", "items", "take"))
    slots, size = _build_repetition_slots(structure, renderer), structure.sizes[-1]
    voice = "active" if renderer.slots["actor"] else "passive"
    is_several = size > 1 and renderer.draw_boolean(
        "several", 0.55 if story.name == "dice" else 0.15
    )
    setup, summary, device_referents = [], "", []
    if structure.scheme == "apart":
        names = [f"the {ORDINALS[index]} {item}" for index in range(2)]
        first, second = (_describe_faces(structure, story, renderer, device) for device in range(2))
        setup = [renderer.render("devices.pair", first=first, second=second)]
        step, unit, number_verb = renderer.render(f"use.each_{voice}"), item, "[show|land on]"
        device_referents = [Referent(name, name) for name in names]
    elif is_several:
        devices = f"{slots['n']} {_describe_device(structure, story, renderer, items)}"
        step = (
            renderer.render(f"use.several_{voice}", what=devices, **slots)
            .replace(",,", ",")
            .rstrip(",")
        )
        unit, number_verb, summary = item, "[show|show|land on]", step
    else:
        name = _describe_device(structure, story, renderer, item)
        step = summary = renderer.render(f"use.one_{voice}", what=f"a {name}", **slots)
        # Never "rolls a die with faces 2, 4 and 9 twice", which could be about the 9.
        if " with " in name and (
            voice == "active" or renderer.draw_boolean("described first", 0.6)
        ):
            if voice == "active":
                summary = ""
            setup = [f"a {name.replace(' with ', ' has ', 1)}"]
            step = renderer.render(f"use.one_{voice}", what=f"the {item}", **slots)
        unit, number_verb = renderer.choose_option(
            "unit", [(verb, "be"), ("number", "be"), ("result", "be")]
        )
        if size == 1 and unit == verb:
            unit, number_verb = item, "[show|land on]"
    n = renderer.format_number(size)
    first_mention = f"the {unit}" if size == 1 else f"the {n} {make_plural(unit)}"
    if size == 1 and unit == "number":
        first_mention = renderer.fill("the number [obtained|shown|that comes up]")
    later_mention = f"the {unit}" if size == 1 else f"the {make_plural(unit)}"
    referent = Referent(
        first_mention, later_mention, unit, True, renderer.render("scores.any", n=n)
    )
    return Scene(
        setup,
        [step],
        [*device_referents, referent],
        summary=summary,
        statement_frames=story.statement_frames,
        gerund_frames=story.gerund_frames,
        number_verb=renderer.fill(number_verb),
        repeats=unit != item,
    )


def build_trials_scene(structure: Structure, story: Story, renderer: TemplateRenderer) -> Scene:
    """Build the scene for repeated independent trials."""
    rate, size, unit = structure.groups[0][0], structure.sizes[0], renderer.slots["item"]
    kinds = _parse_kinds(story, renderer, "ab")
    slots = _build_repetition_slots(structure, renderer) | {
        "share": renderer.format_shares([rate])[0],
        "p": renderer.format_probabilities([rate])[0],
        "options": NUMBERS[min(rate.denominator, 20)],
    }
    setup = list(filter(None, [renderer.render_one_of("rate", story.rates, **slots)]))
    step = renderer.render_one_of("action", story.actions, **slots)
    is_obvious = size == 1 or story.fixed_rates and story.name != "births"
    notes = [] if is_obvious else [renderer.render("independent.trials")]
    first_mention = renderer.fill(f"the {slots['n']} $items" if size > 1 else "the $item")
    referent = Referent(first_mention, "them" if size > 1 else f"the {unit}", unit, True)
    return Scene(
        setup,
        [step],
        [referent],
        kinds,
        summary="" if setup else step,
        notes=notes,
        statement_frames=story.statement_frames,
        gerund_frames=story.gerund_frames,
        likeness=renderer.fill(story.likeness),
    )


def build_competitors_scene(
    structure: Structure, story: Story, renderer: TemplateRenderer
) -> Scene:
    """Build the scene for two or three independent events with different probabilities."""
    count, kinds = len(structure.groups), _parse_kinds(story, renderer, "ab")
    members = story.members[:count] or renderer.create_rng("rivals").sample(renderer.names, count)
    rates = renderer.format_probabilities([group[0] for group in structure.groups])
    success, n = kinds["a"].does, NUMBERS[count]
    pairs = list(zip(members, rates, strict=True))
    opening = renderer.render_one_of("action", story.actions, all=join_series(members), n=n)
    slots = {
        "all": join_series(members),
        "rates": join_series(rates),
        "does": success,
        "do": kinds["a"].do,
    }
    slots["listed"] = join_series(
        [f"{member} {success} with probability {rate}" for member, rate in pairs]
    )
    slots["elided"] = join_series([f"{rate} for {member}" for member, rate in pairs])
    rates_sentence = renderer.render("rivals.rates", **slots)
    group_referent = Referent(renderer.fill(f"the {n} $items"), "them", renderer.slots["item"])
    referents = [*(Referent(member, member) for member in members), group_referent]
    notes = [renderer.render("independent.rivals")]
    return Scene(
        [opening, rates_sentence], [], referents, kinds, notes=notes, likeness=story.likeness
    )


def build_survey_scene(structure: Structure, story: Story, renderer: TemplateRenderer) -> Scene:
    """Build the scene for one item with two attributes."""
    group, item = structure.groups[0], renderer.slots["item"]
    if structure.population == "tree":
        kinds, amounts = _parse_kinds(story, renderer, "abxy"), list(group)
    else:
        kinds = _parse_kinds(story, renderer, "ax")
        amounts = [group[0] + group[1], group[0] + group[2], group[0]]
    slots = {"place": renderer.fill(story.container), "that": "who" if story.is_people else "that"}
    slots |= {value: kind.do for value, kind in kinds.items()}
    slots |= {f"{value}_one": kind.does for value, kind in kinds.items()}
    slots["both"] = f"{kinds['a'].do} and {renderer.fill('[also |]')}{kinds['x'].do}"
    if structure.states_total:
        slots |= zip(("n1", "n2", "n3", "total"), map(str, [*amounts, sum(group)]), strict=True)
    else:
        slots |= zip(("s1", "s2", "s3"), renderer.format_shares(amounts), strict=True)
        slots |= zip(("p1", "p2", "p3"), renderer.format_probabilities(amounts), strict=True)
    setup = [renderer.render(f"survey.{structure.population}", **slots)]
    scene = Scene(setup, [], [Referent(renderer.render("unseen.any"), f"the {item}")], kinds)
    if renderer.draw_boolean("no step", 0.4):
        return scene
    referent = Referent(renderer.fill("[the|this] $item"), f"the {item}")
    return replace(scene, steps=[renderer.render("survey.draw")], referents=[referent])
