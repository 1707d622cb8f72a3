"""The Numba backend. Importing anything here loads Numba, so the rest imports it late."""
