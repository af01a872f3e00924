"""Names of published runs, and access to the explorer's widgets."""

SOLVER_RUN = "published/builtin-2/SmolLM2-135M-Instruct"
EMBEDDER_RUN = "published/builtin-2/all-MiniLM-L6-v2"
NLP4PLP_RUN = "published/nlp4plp/e5-small-v2"
GSM8K_RUN = "published/gsm8k/SmolLM2-360M-Instruct"


def select_tab(explorer, title):
    """Select a tab as a click does, and return its widget."""
    explorer.tabs.selected_index = explorer.tabs.titles.index(title)
    container = explorer.tabs.children[explorer.tabs.selected_index]
    return container if title == "Neighbours" else container.children[0]


def get_option_ids(browser):
    return [problem_id for _, problem_id in browser.problem_list.options]


def get_option_numbers(browser):
    """Return the numbers in the listed ids, which look like "p7", in ascending order."""
    return sorted(int(problem_id[1:]) for problem_id in get_option_ids(browser))
