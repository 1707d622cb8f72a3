"""Cells to scores. Nothing here knows how the cells were counted."""
