"""The loop around a converted decoder. It needs NumPy alone."""
