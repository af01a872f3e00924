"""The map in a real browser: its search, its outlines, and scrolling by touch."""

import io
import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

from mathsim_utils import load_dataset
from mathsim_utils.core.problems import Problem
from mathsim_utils.report import display
from mathsim_utils.report.chapters.problem_map import show_interactive_map
from tests.support.datasets import MARKUP, MARKUP_TEXTS

PHONE = {"viewport": {"width": 390, "height": 900}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def open_map(browser, tmp_path, monkeypatch):
    """Return a function that opens the map offline, with the first problem alone at its centre."""
    pages = []

    def open_page(problems, **device):
        angles = np.linspace(0, 2 * np.pi, len(problems))
        points = np.column_stack([np.cos(angles), np.sin(angles)])
        points[0] = 0
        bundles = []
        monkeypatch.setattr(display, "display", lambda bundle, **_: bundles.append(bundle))
        show_interactive_map(points, problems)
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        path = tmp_path / "map.html"
        path.write_text(
            f'{head}{bundles[0]["text/html"]}<p style="height:3000px">', encoding="utf-8"
        )
        pages.append(page := browser.new_page(offline=True, **device))
        page.goto(path.as_uri())
        frame = page.frame_locator("iframe")
        frame.locator(".bk-events").wait_for()
        return page, frame

    yield open_page
    for page in pages:
        page.close()


def wait_for_colour(frame, is_colour, expected=True):
    """Return whether the presence of that colour in the plot becomes as `expected`."""
    plot = frame.locator(".bk-events")
    for _ in range(30):
        below_toolbar = imread(io.BytesIO(plot.screenshot()))[40:, :, :3]
        if (is_colour(below_toolbar).sum() > 20) == expected:
            return True
    return False


def is_black(pixels):
    return pixels.max(axis=-1) < 0.1


def is_orange(pixels):
    return pixels[..., 0] - pixels[..., 2] > 0.4


def test_search_matches_words_partial_ids_and_predicates(open_map):
    problems = [
        p for p in load_dataset("builtin-2").problems if re.search("(?i)egg|basket", p.text)
    ]
    _, frame = open_map(problems, **PHONE)
    expected = [p for p in problems if "eggs" in p.text.lower() and "basket" in p.text.lower()]
    assert len(expected) < len(problems)
    search = frame.get_by_placeholder("Find problems")
    search.fill(" Eggs basket")
    expect(frame.get_by_text(f"52 of {len(problems)} problems")).to_be_visible()
    assert frame.locator("article div").all_text_contents() == [p.text for p in expected]
    frame.locator("article").last.scroll_into_view_if_needed()
    expect(frame.locator("article").last).to_be_in_viewport()
    search.fill("take_wr")
    expected_ids = [p.id for p in problems if "take_wr" in p.archetype]
    expect(frame.locator("article b")).to_have_text(expected_ids)
    search.fill("EASY-0")
    expected_ids = [p.id for p in problems if "easy-0" in p.id]
    assert expected_ids
    expect(frame.locator("article b")).to_have_text(expected_ids)
    search.fill("eggs zeppelin")
    expect(frame.get_by_text("No problem has all")).to_be_visible()
    expect(frame.locator("article")).to_have_count(0)


def test_search_outlines_matches_and_renders_only_formulas(open_map):
    problems = [Problem(f"p{n}", f"{MARKUP} {n}", "1", (f"${n % 3}$ <b>",)) for n in range(40)]
    page, frame = open_map(problems)
    expect(frame.get_by_text("$2$ <b>")).to_be_visible()
    assert wait_for_colour(frame, is_orange) and wait_for_colour(frame, is_black, False)
    frame.get_by_placeholder("Find problems").fill("p37")
    for text in (f"p37 $1$ <b>{MARKUP_TEXTS[0]}", f"{MARKUP_TEXTS[1]} 37"):
        expect(frame.locator("article")).to_contain_text(text)
    expect(frame.locator("article math mi")).to_have_text(["x", "y"])
    assert wait_for_colour(frame, is_black)
    frame.get_by_placeholder("Find problems").fill("")
    menu = frame.get_by_role("combobox")
    titles = ["Colour by class", "Colour by topic, guessed from keywords"]
    expect(menu.locator("option")).to_have_text(titles)
    menu.select_option(titles[1])
    assert wait_for_colour(frame, is_orange, False)  # no text has a topic, so all turn grey
    assert not any(child.evaluate("Boolean(window.attacked)") for child in page.frames)


def test_touch_selects_dot_and_scrolls_page(open_map, builtin):
    problems = [replace(p, archetype=(), program=None) for p in builtin.problems[:30]]
    page, frame = open_map(problems, **PHONE)
    expect(frame.get_by_role("option")).to_have_text(["Colour by story"])
    assert page.frames[1].evaluate("document.documentElement.scrollWidth <= window.innerWidth")
    box = frame.locator(".bk-CartesianFrame").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.touchscreen.tap(x, y)
    expect(frame.locator("article div")).to_have_text(problems[0].text)

    touch = page.context.new_cdp_session(page)
    for step, event_type in enumerate(["touchStart", *["touchMove"] * 8]):
        touch_point = {"x": x + 40, "y": y - 25 * step}
        touch.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [touch_point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("window.scrollY > 100", timeout=5000)
