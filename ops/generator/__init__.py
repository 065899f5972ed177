"""Turns the ops.yaml files into C++ and a reference page."""
