"""Sources of rows, and passes over them: batches, merging, spilling."""
