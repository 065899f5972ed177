"""Counts the test cases of the installed PyTorch and ONNX that Lockstep converts and computes correctly."""
