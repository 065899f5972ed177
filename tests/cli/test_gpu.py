"""The program with `--device cuda`. The tests that need a GPU are skipped without one."""

import os

import pytest
import torch
from torch import nn


@pytest.fixture(scope="module")
def gpu(module_lockstep):
    done = module_lockstep("selftest", "neg", "--device", "cuda", exit=None)
    if done.returncode == 2:
        pytest.skip(done.stderr.strip())


class Mixed(nn.Module):
    """An op that CUDA lacks, between ops that it has."""

    def forward(self, x):
        return torch.special.zeta(x.exp() + 1, 2.0).tanh()


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(16, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.Tanh(),
        nn.Conv2d(32, 32, 3, groups=32),
        nn.AvgPool2d(2),
        nn.FractionalMaxPool2d(2, output_size=4),
        nn.Flatten(),
        nn.Linear(512, 64),
        nn.LayerNorm(64),
    ).eval()


def test_without_a_card_the_program_says_why_and_writes_nothing(lockstep, save_model):
    model = save_model(nn.Tanh(), torch.randn(3))
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    done = lockstep("convert", model, "-o", "m.lks", "--device", "cuda", exit=2, env=hidden)
    assert "cuda" in done.stderr.lower()
    assert not (lockstep.folder / "m.lks").exists()


def test_inspect_names_the_ops_that_cuda_leaves_to_the_host(lockstep, save_model):
    report = lockstep.report("inspect", save_model(Mixed(), torch.randn(5)))
    assert report["cuda_host_ops"] == [{"op": "zeta", "count": 1}]


@pytest.mark.usefixtures("gpu")
class TestOnGpu:
    def test_a_network_and_its_gradients_agree_with_pytorch(self, lockstep, save_model):
        model = save_model(small_network(), torch.randn(2, 16, 20, 20))
        lockstep("verify", model, "--device", "cuda", "--grad", "2", "--wrt", "all")

    def test_tf32_is_off_unless_asked_for(self, lockstep, save_model):
        layer, x = nn.Linear(256, 256), torch.randn(256, 256)
        lockstep("convert", save_model(layer, x), "-o", "m.lks", "--no-verify")
        exact = layer.double()(x.double())
        assert (lockstep.run("m.lks", [x], "--device", "cuda")["0"] - exact).abs().max() < 1e-5
        assert "TF32 off" in lockstep.report("bench", "m.lks", "--device", "cuda", "--runs", "1")["device"]
        assert "TF32 on" in lockstep.report("bench", "m.lks", "--device", "cuda", "--runs", "1", "--tf32")["device"]

    def test_two_processes_give_the_same_bits(self, lockstep, save_model):
        x = torch.randn(8, 16, 20, 20)
        lockstep("convert", save_model(small_network(), x), "-o", "m.lks", "--no-verify")
        first, second = (lockstep.run("m.lks", [x], "--device", "cuda", "--grad", "1", "--wrt", "all") for _ in "12")
        assert all(torch.equal(first[name], second[name]) for name in first)

    def test_an_op_without_a_kernel_runs_on_the_host_and_is_named(self, lockstep, save_model):
        model = save_model(Mixed(), torch.randn(5))
        lockstep("convert", model, "-o", "m.lks", "--device", "cuda")
        assert lockstep.report("bench", "m.lks", "--device", "cuda", "--runs", "1")["host_ops"] == ["zeta"]

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="this PyTorch has no CUDA")
    @pytest.mark.parametrize("size", [5, 10_001, 1_200_000])
    def test_philox_follows_pytorchs_cuda_stream(self, lockstep, save_model, size):
        class Draws(nn.Module):
            def forward(self, x):
                integers = torch.randint_like(x, -3, 10), torch.randint_like(x, 1 << 40, dtype=torch.int64)
                normals = [torch.randn_like(x, dtype=dtype) for dtype in (torch.float16, torch.float32, torch.float64)]
                return *normals, *integers, torch.rand_like(x), torch.rand_like(x.double())

        if size > 100_000 and torch.cuda.get_device_properties().multi_processor_count != 132:
            pytest.skip("PyTorch's stream for large draws is another on this card")
        x = torch.zeros(size)
        lockstep("convert", save_model(Draws(), x), "-o", "m.lks", "--no-verify")
        got = list(lockstep.run("m.lks", [x], "--device", "cuda", "--seed", "10", "--rng", "philox").values())
        torch.manual_seed(10)
        expected = [draw.cpu() for draw in Draws()(x.cuda())]
        torch.testing.assert_close(got[:3], expected[:3])
        torch.testing.assert_close(got[3:], expected[3:], rtol=0, atol=0)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it needs two GPUs, and a PyTorch that sees them")
def test_a_run_leaves_the_caller_on_its_own_card(lockstep, save_model, gpu):
    import lockstep as package

    lockstep("convert", save_model(nn.Tanh(), torch.randn(3)), "--no-verify")
    torch.zeros(1, device="cuda:0")
    package.load(lockstep.folder / "model.lks", device="cuda:1")(torch.randn(3))
    assert torch.cuda.current_device() == 0


class Accumulate(nn.Module):
    def forward(self, total, x):
        total[1:] += x
        return total * 2, x


@pytest.mark.skipif(not torch.cuda.is_available(), reason="this PyTorch has no CUDA")
@pytest.mark.usefixtures("gpu")
class TestTensorsOnTheCard:
    @pytest.fixture
    def load(self, lockstep, save_model):
        import lockstep as package

        def load(module, *example):
            lockstep("convert", save_model(module, *example), "-o", "m.lks", "--no-verify")
            return package.load(lockstep.folder / "m.lks", device="cuda")

        return load

    def test_each_output_stays_there_and_is_the_callers_own(self, load):
        model = load(nn.Tanh(), torch.randn(3, 5))
        inputs = [torch.randn(3, 5, device="cuda"), torch.randn(5, 3, device="cuda").T]
        inputs.append(torch.randn(16, device="cuda")[1:].view(3, 5))
        torch.testing.assert_close([model(x) for x in inputs], [x.tanh() for x in inputs])
        assert model(inputs[0].cpu()).is_cpu

    @pytest.mark.parametrize("on_side_stream", [False, True])
    def test_a_call_waits_for_its_input(self, load, on_side_stream):
        model = load(nn.Tanh(), torch.randn(4))
        x = torch.zeros(4, device="cuda")
        model(x)
        with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else None):
            torch.cuda._sleep(100_000_000)
            torch.testing.assert_close(model(x.fill_(1)), x.tanh())

    @pytest.mark.parametrize("offset", [0, 1])
    def test_a_written_input_changes_in_place(self, load, offset):
        model = load(Accumulate(), torch.zeros(3), torch.ones(2))
        total, x = torch.zeros(3 + offset, device="cuda")[offset:], torch.ones(2, device="cuda")
        for _ in range(3):
            doubled, same = model(total, x)
        assert (total.tolist(), doubled.tolist(), same.tolist()) == ([0, 3, 3], [0, 6, 6], [1, 1])
        assert same.data_ptr() != x.data_ptr()
        with pytest.raises(ValueError, match="not contiguous"):
            model(torch.zeros(6, device="cuda")[::2], x)
