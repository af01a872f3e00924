"""Rendering a structure in a story: the actor, and the order of the sentences."""

from collections.abc import Callable
from dataclasses import replace

from mathsim_utils.data.generator import trials
from mathsim_utils.data.generator.grammar import conjugate, format_sentence, make_plural
from mathsim_utils.data.generator.render_clauses import ClauseRenderer
from mathsim_utils.data.generator.scene import Scene
from mathsim_utils.data.generator.stories import Story
from mathsim_utils.data.generator.structure import Structure
from mathsim_utils.data.generator.templates import TemplateRenderer
from mathsim_utils.data.generator.urns import UrnSceneBuilder

_SCENE_BUILDERS: dict[str, Callable[[Structure, Story, TemplateRenderer], Scene]] = {
    **dict.fromkeys(("urn", "deck"), lambda *arguments: UrnSceneBuilder(*arguments).build_scene()),
    "device": trials.build_device_scene,
    "trials": trials.build_trials_scene,
    "rivals": trials.build_competitors_scene,
    "survey": trials.build_survey_scene,
}


def _assign_slots(story: Story, renderer: TemplateRenderer) -> None:
    """Choose the words that must stay the same throughout one problem."""
    name, item = renderer.choose_option("name", renderer.names), renderer.fill(story.item)
    is_she = name in renderer.tables["names"]["she"]
    actor = renderer.choose_option("actor", (name, name, "you", "", "", ""))
    verb, participle, gerund = renderer.choose_option("verb", story.verbs).split()
    renderer.slots |= {"item": item, "items": make_plural(item), "actor": actor, "name": name}
    renderer.slots |= {"she": "she" if is_she else "he", "her": "her" if is_she else "his"}
    renderer.slots |= {"take": verb, "takes": conjugate(verb, actor == "you")}
    renderer.slots |= {"done": participle, "doing": gerund}


def _render_question(structure: Structure, scene: Scene, renderer: TemplateRenderer) -> list[str]:
    """Return the sentences that state the condition, if there is one, and ask the question."""
    clauses, condition = ClauseRenderer(structure, scene, renderer), structure.observation
    if not condition:
        return [renderer.render("ask.any", event=clauses.render_query_event(), tail_="")]
    if renderer.draw_boolean("condition last", 0.35):
        event = clauses.render_query_event()
        tail = renderer.render("condition.after", fact=clauses.render_statement(condition))
        return [renderer.render("ask.any", event=event, tail_=tail)]
    condition_text = clauses.render_statement(condition)
    question = renderer.render("ask.any", event=clauses.render_query_event(), tail_="")
    if renderer.draw_boolean("condition apart", 0.45):
        condition_sentence = renderer.render("condition.sentence", fact=condition_text)
        return [condition_sentence, renderer.render("then.ask", question=question)]
    return [renderer.render("condition.before", fact=condition_text, question=question)]


def _render_body(structure: Structure, scene: Scene, renderer: TemplateRenderer) -> list[str]:
    """Return the sentences of the setup, the steps, the assumptions and the question."""
    setup, steps = scene.setup, scene.steps
    if scene.summary and renderer.draw_boolean("summary", 0.4):
        setup, steps = [], [scene.summary]
    assumptions = [renderer.render("assume.any", note=note) for note in scene.notes]
    layout = renderer.choose_option("layout", ("plain", "plain", "plain", "if", "when"))
    if len(steps) == 1 and not structure.observation and layout != "plain":
        if layout == "if":
            [question] = _render_question(structure, scene, renderer)
            return [
                *setup,
                renderer.render("if.any", step=steps[0], question=question),
                *assumptions,
            ]
        if len(structure.question) == 1:
            tail = renderer.render("when.any", step=steps[0])
            event = ClauseRenderer(structure, scene, renderer).render_query_event()
            return [*setup, renderer.render("ask.any", event=event, tail_=tail), *assumptions]
    first, *later_sentences = [*setup, *steps]
    notes = assumptions if renderer.draw_boolean("assumed", 0.4) else scene.notes
    opening = first
    if first.split()[0] not in ("of", "in", "on", "at", "among", "out"):
        opening = renderer.render("opening.any", fact=first, known=first if setup else "")
    return [opening, *later_sentences, *notes, *_render_question(structure, scene, renderer)]


def render_problem(structure: Structure, story: Story, seed: str, is_easy: bool = False) -> str:
    """Return the text of `structure` in `story`, with every choice of words fixed by `seed`."""
    renderer = TemplateRenderer(seed)
    _assign_slots(story, renderer)
    scene = _SCENE_BUILDERS[story.form](structure, story, renderer)
    # Across two containers, or two draws, the items are not all equally likely.
    is_one_draw = scene.has_container and scene.steps and len(structure.sizes) == 1
    if is_one_draw and not (is_easy or scene.notes) and renderer.draw_boolean("fair", 0.35):
        scene = replace(scene, notes=[renderer.render("fairness.any")])
    sentences = [*_render_body(structure, scene, renderer), scene.reminder]
    if renderer.draw_boolean("intro", 0.25 if is_easy else 0.7):
        has_name = renderer.slots["actor"] != "you" or story.form == "trials"
        name = renderer.slots["name"] if has_name else ""
        sentences.insert(0, renderer.render_one_of("intro", story.intros, name=name))
    if not is_easy and renderer.draw_boolean("closing", 0.5):
        has_counts = structure.population in ("counts", "numbers")
        sentences.append(renderer.render("closing.any", fraction="fraction" if has_counts else ""))
    return " ".join(format_sentence(part) for part in sentences if part)
