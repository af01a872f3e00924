"""The analysis of models whose replies or verdicts others have published.

`mathsim run` makes a run of each model, and `python -m book.public_models RUNS` reduces those runs
to the scores that the pages read. docs/public-models.md has the commands and the method.
"""
