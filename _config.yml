title: mathsim
author: the mathsim contributors
copyright: "2026-2027"
only_build_toc_files: true
exclude_patterns: [_build, ".*", runs, models, dist, "**.ipynb_checkpoints"]

# Pages hold the outputs of stored runs. Building the book never runs a model.
execute:
  execute_notebooks: "off"

bibtex_bibfiles: [book/references.bib]

parse:
  myst_enable_extensions: [colon_fence, dollarmath, substitution]
  myst_substitutions:
    # A link where the build configures a repository, as the GitHub Pages workflow does.
    repository: >-
      {{ "[mathsim repository](" ~ env.config.html_theme_options.repository_url ~ ")"
      if env.config.html_theme_options.use_repository_button else "mathsim repository" }}

sphinx:
  recursive_update: true
  config:
    # Jupyter Book's own list has sphinx_thebe, which we do not use and whose script fails on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
    html_theme_options:
      navbar_persistent: [] # the sidebar has the search box
    smartquotes: false # it would turn the hyphens of a command's flags into dashes
    bibtex_reference_style: author_year
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    html_static_path: [book/static]
    html_css_files: [mathsim.css]
