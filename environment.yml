# From a checkout: conda env create -f environment.yml && conda activate mathsim
name: mathsim
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  # pyproject.toml lists the packages: jupyterlab, jupyter-book, papermill, torch, transformers,
  # faiss-cpu, matplotlib, seaborn, umap-learn, problog and more. They come from pip, because
  # problog is only there and conda-forge's faiss fails to import beside MKL 2026.
  - pip:
      - --constraint constraints.txt
      - --editable .
