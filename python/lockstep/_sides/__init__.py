"""Models that run in a Python process, and how the program reaches them."""
