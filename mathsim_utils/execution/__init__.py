"""Executing notebooks: the kernel, one model's phases, several models, and the user's book."""
