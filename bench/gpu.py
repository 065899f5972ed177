"""Times ops and models on a GPU beside PyTorch, without TF32, and prints Markdown tables."""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import re
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file

REPEATS = 30


@dataclass(frozen=True)
class Op:
    name: str
    function: Callable[..., Any]
    shapes: Sequence[Sequence[int]]


def fractional(rank: int, kernel: int, size: int) -> Callable[..., Any]:
    pool = F.fractional_max_pool2d if rank == 2 else F.fractional_max_pool3d
    return lambda x, samples: pool(x, kernel, output_size=size, return_indices=True, _random_samples=samples)


OPS = [
    Op("fractional pooling, 64x64x224², kernel 3, to 158²", fractional(2, 3, 158), [(64, 64, 224, 224), (64, 64, 2)]),
    Op("fractional pooling, 16x32x64³, kernel 2, to 45³", fractional(3, 2, 45), [(16, 32, 64, 64, 64), (16, 32, 3)]),
    Op("`max_pool2d`, 64x64x224², 3, stride 2", lambda x: F.max_pool2d(x, 3, 2, 1), [(64, 64, 224, 224)]),
    Op("`avg_pool3d`, 16x32x64³, 3, stride 2", lambda x: F.avg_pool3d(x, 3, 2, 1), [(16, 32, 64, 64, 64)]),
    Op("`logcumsumexp`, 8192², last axis", lambda x: x.logcumsumexp(1), [(8192, 8192)]),
    Op("`logcumsumexp`, 8192², first axis", lambda x: x.logcumsumexp(0), [(8192, 8192)]),
    Op("`logcumsumexp`, 2²⁶ flat", lambda x: x.logcumsumexp(0), [(1 << 26,)]),
    Op("`sum`, 16384², last axis", lambda x: x.sum(1), [(16384, 16384)]),
    Op("`sum`, 16384², first axis", lambda x: x.sum(0), [(16384, 16384)]),
    Op("`tanh(x) * y + x`, 8192²", lambda x, y: x.tanh() * y + x, [(8192, 8192), (8192, 8192)]),
]
# Batch, heads, tokens and depth; and whether it is causal.
ATTENTIONS = [((32, 12, 512, 64), False), ((4, 32, 2048, 128), True)]
MODELS = ["resnet50", "mobilenet_v3_large", "bert_base"]


class Call(torch.nn.Module):
    def __init__(self, function: Callable[..., Any], owner: torch.nn.Module | None = None) -> None:
        super().__init__()
        self.function = function
        self.owner = owner

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


def device_ms(work: Callable[[], Any]) -> float:
    """The median between two events on the card. A run in front of each hides the time of launching."""
    times = []
    for _ in range(REPEATS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        work()
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)))
    return statistics.median(times)


def host_ms(work: Callable[[], Any]) -> float:
    """The median on the host's clock, of work that waits for its result."""
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times)


def lockstep_report(program: Path, module: torch.nn.Module, inputs: Sequence[torch.Tensor], runs: int) -> Any:
    """What `lockstep bench` says of the module's trace."""
    with tempfile.TemporaryDirectory() as folder:
        torch.jit.trace(module, tuple(inputs), check_trace=False).save(f"{folder}/model.pt")
        save_file({str(i): x.cpu() for i, x in enumerate(inputs)}, f"{folder}/inputs.safetensors")
        command = [str(program), "bench", f"{folder}/model.pt", "--inputs", f"{folder}/inputs.safetensors"]
        command += ["--device", "cuda", "--runs", str(runs), "--warmup", "1", "--json", "-"]
        report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    if report["host_ops"]:
        raise RuntimeError(f"{report['host_ops']} ran on the host")
    return report


def kernel_ms(program: Path, function: Callable[..., Any], inputs: Sequence[torch.Tensor]) -> float:
    return float(sum(step["ms"] for step in lockstep_report(program, Call(function), inputs, runs=3)["steps"]))


def copy_bytes_per_ms() -> float:
    source = torch.randn(1 << 28, device="cuda")
    target = torch.empty_like(source)
    return float(2 * source.nbytes / device_ms(lambda: target.copy_(source)))


def op_row(program: Path, op: Op, bytes_per_ms: float) -> str:
    inputs = [torch.randn(op.shapes[0], device="cuda"), *(torch.rand(shape, device="cuda") for shape in op.shapes[1:])]
    outputs = op.function(*inputs)
    floor = sum(t.nbytes for t in [*inputs, *(outputs if isinstance(outputs, tuple) else [outputs])]) / bytes_per_ms
    theirs = device_ms(lambda: op.function(*inputs))
    ours = kernel_ms(program, op.function, inputs)
    return f"| {op.name} | {ours:.3f} | {theirs:.3f} | {floor:.3f} | {ours / floor:.2f} |"


def attention_row(program: Path, shape: Sequence[int], causal: bool) -> str:
    attend = functools.partial(F.scaled_dot_product_attention, is_causal=causal)
    inputs = [torch.randn(shape, device="cuda", dtype=torch.float16) for _ in range(3)]
    name = f"attention in float16, {'x'.join(map(str, shape))}{', causal' * causal}"
    return f"| {name} | {kernel_ms(program, attend, inputs):.3f} | {device_ms(lambda: attend(*inputs)):.3f} | - | - |"


def make_model(name: str) -> tuple[torch.nn.Module, Callable[[int], torch.Tensor]]:
    """A model with random weights, and what makes it an input of a batch size."""
    if name == "bert_base":
        import transformers

        bert = transformers.BertModel(transformers.BertConfig())
        return Call(lambda ids: bert(input_ids=ids).last_hidden_state, bert), lambda n: torch.randint(30000, (n, 128))
    import torchvision

    return torchvision.models.get_model(name), lambda n: torch.randn(n, 3, 224, 224)


def model_row(program: Path, name: str, model: torch.nn.Module, x: torch.Tensor) -> str:
    resident = x.cuda()
    ours = lockstep_report(program, model.cuda().eval(), [resident], runs=REPEATS)["median_ms"]
    eager = host_ms(lambda: model(x.cuda()).cpu())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = model(resident)
    replay = host_ms(lambda: (resident.copy_(x), graph.replay(), result.cpu()))
    alone = min(device_ms(graph.replay), device_ms(lambda: model(resident)))
    dtype = str(next(model.parameters()).dtype).removeprefix("torch.")
    return f"| {name} | {dtype} | {len(x)} | {ours:.2f} | {eager:.2f} | {replay:.2f} | {alone:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", type=Path, default=Path("build/bin/lockstep"))
    parser.add_argument("--only", default="", help="a regular expression on the rows' names")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", torch.jit.TracerWarning)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

    bytes_per_ms = copy_bytes_per_ms()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, copies at {bytes_per_ms / 1e9:.2f} TB/s")
    print("\n| Op, ms | Lockstep | PyTorch | floor | times the floor |\n|---|---|---|---|---|")
    for op in OPS:
        if re.search(arguments.only, op.name):
            print(op_row(arguments.lockstep, op, bytes_per_ms), flush=True)
    if re.search(arguments.only, "attention"):
        for shape, causal in ATTENTIONS:
            print(attention_row(arguments.lockstep, shape, causal), flush=True)
    print("\n| Model, ms | dtype | batch | Lockstep | eager | graph replay | the faster, without copies |")
    print("|---|---|---|---|---|---|---|")
    for name in MODELS:
        if re.search(arguments.only, name):
            model, make_input = make_model(name)
            for dtype, batch in itertools.product((torch.float32, torch.float16), (1, 32)):
                x = make_input(batch)
                x = x.to(dtype) if x.is_floating_point() else x
                print(model_row(arguments.lockstep, name, model.to(dtype), x), flush=True)


if __name__ == "__main__":
    main()
