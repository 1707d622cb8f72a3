"""The search for cuts without a sort. It needs the kernels.

The first pass counts each column into a `Histogram`, whose bins become `Ranges`. `bounds` opens
those that might hold a better cut than any edge. Later passes cut the open ones into parts, or pick
their rows, until few enough cells are left for `_scoring` to sort.
"""
