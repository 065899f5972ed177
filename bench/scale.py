"""How Lockstep starts, and how it scales to long graphs, large weights and large batches.

./x exec python bench/scale.py [start] [graph] [weights] [batch]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import torch

PROGRAM = Path(__file__).resolve().parent.parent / "build/bin/lockstep"
# A child starts with its parent's peak memory as its own, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds from a command's start to its end, and its peak memory in bytes."""
    command = [sys.executable, "-S", "-c", MEASURE, str(PROGRAM), *map(str, arguments), "--quiet"]
    seconds, peak = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()
    return float(seconds), float(peak)


def start(folder: Path) -> None:
    torch.jit.trace(torch.nn.Linear(8, 4), torch.ones(2, 8)).save(folder / "m.pt")
    np.save(folder / "x.npy", np.ones((2, 8), np.float32))
    measure("convert", folder / "m.pt", "--no-verify")
    runs = [measure("run", folder / "m.lks", "--inputs", folder / "x.npy", "-o", folder / "y")[0] for _ in range(21)]
    print(f"run of one linear layer, process start to end: {statistics.median(runs) * 1e3:.1f} ms")


class Chain(torch.nn.Module):
    def __init__(self, links: int) -> None:
        super().__init__()
        self.links = links

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for _ in range(self.links):
            x = (x + x.tanh().neg()).softmax(1)
        return x


def graph(folder: Path) -> None:
    np.save(folder / "x.npy", np.ones((2, 8), np.float32))
    for ops in (4, 2_000, 20_000):
        torch.jit.trace(Chain(ops // 4), torch.ones(2, 8), check_trace=False).save(folder / "m.pt")
        costs = {
            "convert": measure("convert", folder / "m.pt", "--no-verify", "--input", "f32[n=2,8]"),
            "run": measure("run", folder / "m.lks", "--inputs", folder / "x.npy", "-o", folder / "y"),
        }
        print(f"{ops} ops: " + ", ".join(f"{job} {s:.2f} s {peak / 1e6:.0f} MB" for job, (s, peak) in costs.items()))


def weights(folder: Path) -> None:
    layers = [torch.nn.utils.skip_init(torch.nn.Linear, 5600, 5600, bias=False) for _ in range(24)]
    size = sum(layer.weight.nbytes for layer in layers)
    torch.jit.script(torch.nn.Sequential(*layers)).save(str(folder / "m.pt"))
    seconds, peak = measure("convert", folder / "m.pt", "--no-verify", "--input", "f32[1,5600]")
    print(f"converting {size / 1e9:.2f} GB of weights: {seconds:.1f} s, peak {peak / 1e9:.2f} GB ({peak / size:.2f}x)")


def write_mixed_models(folder: Path, count: int) -> None:
    """Of every ten, one is TorchScript, one is exported, one is cut short, one is unsupported; the rest are ONNX."""
    for index in range(count):
        path, kind, x = folder / f"team{index % 7}" / f"net{index // 7}", index % 10, torch.ones(2, 8)
        path.parent.mkdir(parents=True, exist_ok=True)
        model = torch.nn.Sequential(torch.nn.Linear(8, 8 + index), torch.nn.Tanh()).eval()
        if kind == 0:
            torch.export.save(torch.export.export(model, (x,)), path.with_suffix(".pt2"))
        elif kind <= 2:
            torch.jit.trace(model, x).save(path := path.with_suffix(".pt"))
        else:
            torch.onnx.export(model, (x,), path := path.with_suffix(".onnx"), dynamo=False)
        if kind == 2:
            path.write_bytes(path.read_bytes()[:-100])
        if kind == 3:
            path.write_bytes(path.read_bytes().replace(b"Tanh", b"Blur"))


def batch(folder: Path) -> None:
    write_mixed_models(folder / "models", 200)

    def command(output: str) -> list[str]:
        return [str(PROGRAM), "batch", str(folder / "models"), "-o", str(folder / output), "--jobs", "2", "--quiet"]

    def finish(output: str) -> tuple[float, list[tuple[str, int, str]], dict[Path, bytes]]:
        began = time.perf_counter()
        subprocess.run(command(output), check=False, stderr=subprocess.DEVNULL)
        seconds, out = time.perf_counter() - began, folder / output
        models = json.loads((out / "report.json").read_text())["models"]
        files = {path.relative_to(out): path.read_bytes() for path in out.rglob("*.lks")}
        return seconds, [(model["path"], model["exit"], model["verdict"]) for model in models], files

    seconds, results, files = finish("unbroken")
    for _ in range(3):
        with subprocess.Popen(command("killed")) as process:
            time.sleep(seconds / 5)
            process.kill()
    print(f"200 models in {seconds:.1f} s; exit codes {dict(Counter(code for _, code, _ in results))}")
    print(f"killed three times and resumed, the same verdicts and bytes: {finish('killed')[1:] == (results, files)}")
    print(f"again with nothing changed: {finish('unbroken')[0]:.2f} s")


def main() -> None:
    parts = {part.__name__: part for part in (start, graph, weights, batch)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
