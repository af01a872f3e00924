"""Generating replies, grading them, and measuring the accuracy."""
