"""Accuracy, consistency and recall: problems and tables in, estimates out."""
