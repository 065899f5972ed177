"""Times a passing `lockstep verify` of ResNet-50, beside loading it in PyTorch and running it three times.

Both are fresh processes with the same threads, on three inputs of batch 1. The peer is timed twice: whole, and
from after Python has imported PyTorch, which leaves out the loading of LibTorch that `verify` has to pay for.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
import torchvision

PEER = """
import sys, time, torch
torch.set_num_threads(int(sys.argv[2]))
start = time.perf_counter()
net = torch.jit.load(sys.argv[1])
with torch.no_grad(), torch.jit.optimized_execution(False):
    for _ in range(3):
        net(torch.randn(1, 3, 224, 224))
print(time.perf_counter() - start)
"""


def save_resnet(path: Path) -> None:
    torch.manual_seed(0)
    net = torchvision.models.resnet50()
    with torch.no_grad():
        for part in net.modules():
            if isinstance(part, torch.nn.BatchNorm2d):
                part.momentum = 1.0
        net(torch.randn(2, 3, 224, 224))
        torch.jit.trace(net.eval(), torch.randn(1, 3, 224, 224), check_trace=False).save(path)


def timed(command: Sequence[object]) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.check_output(list(map(str, command)), text=True)
    return time.perf_counter() - start, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", default="build/bin/lockstep", help="the program")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "resnet50.pt"
        save_resnet(path)
        for _ in range(arguments.runs):
            own, report = timed([arguments.lockstep, "verify", path, "--threads", arguments.threads, "--json", "-"])
            whole, inside = timed([sys.executable, "-W", "ignore", "-c", PEER, path, arguments.threads])
            rows.append((own, whole, float(inside)))
    own, whole, after_import = map(statistics.median, zip(*rows, strict=True))
    print(f"verify ({json.loads(report)['verdict']}): {own:.2f} s")
    print(f"PyTorch, the whole process: {whole:.2f} s; verify takes {own / whole:.1f} times that")
    print(f"PyTorch, after its import: {after_import:.2f} s; verify takes {own / after_import:.1f} times that")


if __name__ == "__main__":
    main()
