"""The functions that take a frame and give a table."""
