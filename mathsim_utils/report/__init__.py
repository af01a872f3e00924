"""Figures, tables, findings and book pages. This layer reads results, and stores none."""
