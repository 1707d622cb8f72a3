"""Files to typed frames."""
