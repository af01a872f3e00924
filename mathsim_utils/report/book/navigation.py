"""The script that adds a user's runs to the book's sidebar.

Sphinx writes the whole table of contents into every page. With the runs in it, a build would take
quadratic time, and one new run would outdate every page. So the runs' pages stay out of the table
of contents, and all pages load this one script.
"""

import json
from collections.abc import Mapping, Sequence

_SCRIPT = """
document.addEventListener("DOMContentLoaded", () => {
  const root = new URL(document.documentElement.dataset.content_root, location.href)
  const getUrl = page => new URL(`${page}.html`, root)
  const isCurrent = ([page]) => getUrl(page).pathname == location.pathname
  const create = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties)
    element.append(...children)
    return element
  }
  const createItem = (entry, level) => {
    const state = isCurrent(entry) ? "current active" : ""
    const link = create("a", {href: getUrl(entry[0]), className: `reference ${state}`}, entry[1])
    return create("li", {className: `toctree-l${level} ${state}`}, link)
  }
  const sidebar = document.querySelector(".bd-docs-nav .caption + ul")
  for (const entries of RUNS) {
    const [index, ...chapters] = entries
    const position = entries.findIndex(isCurrent)
    const item = sidebar.appendChild(createItem(index, 1))
    if (chapters.length) {
      const icon = create("i", {className: "fa-solid fa-chevron-down"})
      const toggle = create("summary", {}, create("span", {className: "toctree-toggle"}, icon))
      const list = create("ul", {}, ...chapters.map(chapter => createItem(chapter, 2)))
      item.append(create("details", {open: position >= 0 || RUNS.length == 1}, toggle, list))
      item.classList.add("has-children")
    }
    if (position >= 0 && position < chapters.length) {
      const [page, title] = chapters[position]
      const link = create("a", {href: getUrl(page), className: "right-next"}, `Next: ${title}`)
      document.querySelector(".prev-next-area")?.append(link)
    }
  }
})
"""


def render_navigation_script(runs: Sequence[Mapping[str, str]]) -> str:
    """Render the script. Each of `runs` maps document names to titles, its index page first."""
    entries = [list(titles.items()) for titles in runs]
    return f"{{\nconst RUNS = {json.dumps(entries)}{_SCRIPT}}}\n"
