"""Measuring whether a method retrieves the problem with the same mathematics."""
