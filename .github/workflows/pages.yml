name: Publish the book

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read
  pages: write
  id-token: write

concurrency:
  group: pages

jobs:
  publish:
    runs-on: ubuntu-latest
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The pages hold their outputs, so the book needs neither the package nor a model.
      - run: pip install --constraint constraints.txt jupyter-book
      - name: Link every page to this repository
        run: |
          cat >> _config.yml <<END
          repository:
            url: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          html:
            use_repository_button: true
          END
      - run: jupyter-book build -W -n --keep-going .
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - id: deployment
        uses: actions/deploy-pages@v5
