"""Live modules and functions on the examples of `dataset=`."""

import numpy as np
import pytest
import torch
from support.live_modules import mlp, module_of
from torch import nn

import lockstep as ls

pytestmark = pytest.mark.usefixtures("seeded")


def test_a_data_set_is_streamed_whatever_its_sizes():
    held = []

    def examples(spoiled):
        for index in range(40):
            held.append(index - len(seen))
            x = torch.randn(1 if index == 39 else 4, 2 + index % 3)
            yield {"x": x + 100 * (index == spoiled), "scale": 2}

    def port(x, scale):
        seen.add(x.sum().item())
        return x.clamp(max=50) * scale

    seen = set()
    assert ls.verify(lambda x, scale: x * scale, port, dataset=examples(None)).verdict == "exact"
    assert max(held) < 20
    assert ls.verify(lambda x, scale: x * scale, port, dataset=examples(33)).verdict == "mismatch"


def test_a_conversion_takes_its_dynamic_axes_from_a_data_loader(tmp_path):
    loader = torch.utils.data.DataLoader(torch.randn(10, 16), batch_size=4)
    assert ls.load(ls.convert(mlp(), tmp_path / "m.lks", dataset=loader).written).inputs == {"input": "f32[batch,16]"}


def test_a_guard_does_not_excuse_an_example(tmp_path):
    net = module_of(lambda self, x: x * 2 if x.shape[0] != 1 else x * 3)
    examples = [torch.randn(rows, 8) for rows in (4, 3)]
    report = ls.convert(net, tmp_path / "m.lks", dataset=examples)
    assert [trial["values"] for trial in report.data["trials"][:2]] == ["example 0", "example 1"]
    trials = ls.verify(net, dataset=[*examples, torch.randn(1, 8)]).data["trials"]
    assert [trial["values"] for trial in trials if trial["verdict"] == "mismatch"] == ["example 2"]
    with pytest.raises(ls.BadInputError, match="iterator"):
        ls.verify(net, dataset=iter(examples))


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ([], "no examples"),
        ([(np.ones(2), 1), (np.ones(2), 2)], "example 1 .* not like the first"),
        ([(np.ones((2, 2)), 1)] * 20 + [(np.ones((2, 3)), 1)], r"example 20 (.|\n)*dynamic="),
    ],
)
def test_an_example_that_does_not_fit_is_named(examples, message):
    with pytest.raises(ls.BadInputError, match=message):
        ls.verify(np.multiply, np.multiply, dataset=examples)


def test_a_dataset_may_reuse_its_buffer():
    def examples():
        buffer = torch.empty(4)
        for index in range(24):
            yield buffer.fill_(index)

    report = ls.verify(lambda x: x + 1, lambda x: torch.where(x == 7, x, x + 1), dataset=examples())
    assert (report.verdict, report.data["worst_examples"][0]) == ("mismatch", 7)


def test_one_example_leaves_no_dynamic_axis_at_ordinary_sizes_untried():
    report = ls.verify(nn.Tanh(), dataset=[torch.randn(6, 5)], dynamic={0: {0: "rows", 1: "columns"}})
    shapes = {trial["inputs"][0].partition("f32")[2] for trial in report.data["trials"]}
    assert sum("0" not in shape and "1," not in shape and ",1]" not in shape for shape in shapes) >= 2
