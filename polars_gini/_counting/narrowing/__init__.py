"""Exact cuts without a sort: count ranges of values, and look closer only where the best can be.

    grid      spreads a column's values over a few thousand bins, in order
    scans     the kernels that read a column, into bins or for the rows of open ranges
    passes    what one batch adds to the first pass, and to a later one
    bounds    which ranges can still hold the best cut
    subdivide cuts those into finer ones
    search    the loop that alternates passes and bounds
    ranges    the state that they share

All of it runs on Numba. It only makes fewer cells: scoring still chooses the cut.
"""
