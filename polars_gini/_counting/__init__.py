"""One batch of rows to cells."""
