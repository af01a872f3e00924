"""Extraction of a reply's answer, and its comparison with the gold."""
