"""What a live module keeps between calls, and that verifying leaves it as it was."""

import collections
import copy
import random
import threading

import numpy as np
import pytest
import torch
from support.live_modules import module_of
from torch import nn

import lockstep as ls

pytestmark = pytest.mark.usefixtures("seeded")


def test_the_module_and_the_streams_are_left_as_they_were():
    def forward(self, x):
        self.linear.weight.data.mul_(0.5)
        self.history.append(random.random() + np.random.rand())
        with self.lock:
            return self.through_closure(nn.functional.dropout(self.linear(x)))

    net = module_of(forward, linear=nn.Linear(128, 128), norm=nn.BatchNorm1d(128), history=[], lock=threading.Lock())
    net.through_closure = lambda x: net.norm(x)
    x, before = torch.randn(8, 128), copy.deepcopy(net.state_dict())
    streams = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert ls.verify(net, net, inputs=x).verdict == "exact"
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)
    assert net.history == []
    assert streams == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())


def test_a_counter_is_state_and_a_stash_is_not():
    def counts(self, x):
        self.calls += 1
        return x * 2 if self.calls < 1000 else x

    def stashes(self, x):
        self.last = x * 2
        return self.last

    x = torch.randn(4, 8)
    assert not ls.verify(module_of(counts, calls=0), lambda x: x * 2, inputs=x)
    assert ls.verify(module_of(stashes), lambda x: x * 2, inputs=x).verdict == "exact"


def running_maximum(self, x):
    self.kept = torch.maximum(self.kept, x.abs().max())
    return x / self.kept


def running_number(self, x):
    self.kept = max(self.kept, x.abs().max().item())
    return x / self.kept


def first_seen(self, x):
    self.kept = x.abs().max() if self.kept is None else self.kept
    return x / 255 + (self.kept > 1000)


def smoothed(self, x):
    self.kept.append(x / 255)
    return sum(self.kept) / 50 if len(self.kept) == 50 else x / 255


@pytest.mark.parametrize(
    ("forward", "kept"),
    [
        (running_maximum, torch.tensor(255.0)),
        (running_number, 255.0),
        (first_seen, None),
        (smoothed, []),
        (smoothed, collections.deque(maxlen=50)),
    ],
)
def test_state_that_no_output_has_shown_yet_is_not_dropped(forward, kept):
    net, examples = module_of(forward, kept=kept), [torch.randn(4, 8) for _ in range(3)]
    report = ls.verify(net, module_of(lambda self, x: x / 255), dataset=examples, atol=1e-6)
    assert not report.passed
    assert "kept" in str(report)
    assert ls.verify(net, net, dataset=examples).verdict == "exact"


def test_a_conversion_keeps_a_running_maximum_or_is_not_written(tmp_path):
    with pytest.raises(ls.VerificationError, match="kept"):
        ls.convert(
            module_of(running_maximum, kept=torch.tensor(255.0)),
            tmp_path / "m.lks",
            inputs=torch.randn(4, 8),
            capture="export",
        )


def test_what_is_cached_or_made_anew_for_each_call_is_no_state():
    def cached(self, x):
        if len(x) > self.length:
            self.length, self.table = len(x), torch.arange(len(x)).cos()
        self.debug["input"], self.debug["norm"] = x, x.norm().item()
        return x * self.table[: len(x), None]

    net, x = module_of(cached, length=0, table=None, debug={}), torch.randn(4, 8)
    plain = module_of(lambda self, x: x * torch.arange(x.shape[0]).cos()[:, None])
    assert ls.verify(net, plain, inputs=x, dynamic={0: {0: "rows"}}).verdict == "exact"
    assert ls.verify(nn.utils.spectral_norm(nn.Linear(8, 8)), inputs=x).passed


def test_the_graph_of_a_rewritten_module_is_no_state():
    x = torch.randn(4, 8)
    net = torch.export.export(nn.Linear(8, 8), (x,)).module()
    net.graph.erase_node(net.graph.create_node("get_attr", "bias", name="unused"))
    assert not any("state" in trial["values"] for trial in ls.verify(net, inputs=x).data["trials"])


def test_state_and_written_inputs_are_compared():
    x = torch.randn(16, 8)
    assert ls.verify(nn.BatchNorm1d(8), inputs=x).passed
    assert not ls.verify(nn.BatchNorm1d(8), nn.BatchNorm1d(8, momentum=0.11), inputs=x)
    assert not ls.verify(nn.ReLU(inplace=True), nn.ReLU(), inputs=x)
