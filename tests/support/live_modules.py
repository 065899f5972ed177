"""Small modules for the tests of the Python package."""

from torch import nn


def mlp(width=16):
    return nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 4))


def module_of(function, **attributes):
    module = type("Net", (nn.Module,), {"forward": function})()
    for name, value in attributes.items():
        setattr(module, name, value)
    return module
