"""What a feature would gain by chance, and how rare its own split would be."""
