"""Cells to gains: criteria, splits, and the wording of rules."""
