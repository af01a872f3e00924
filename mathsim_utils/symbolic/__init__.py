"""Formal languages: ProbLog programs, arithmetic expressions, and LaTeX answers."""
