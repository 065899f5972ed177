"""ExecuTorch as an engine. It needs `pip install executorch`.

Run this file to lower a small network to XNNPACK and compare it with the live module. For a .pte file of your own:

    lockstep verify net.pt2 net.pte --engine executorch_engine:ExecuTorch
"""

import sys
import tempfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from executorch.runtime import Runtime

import lockstep


class ExecuTorch(lockstep.Engine):
    def __init__(self, path: str, method: str = "forward") -> None:
        self._program = Runtime.get().load_program(path)
        self._method = self._program.load_method(method)

    def run(self, inputs: dict[str, Any]) -> Any:
        return self._method.execute([torch.from_numpy(value) for value in inputs.values()])


def lower(module: torch.nn.Module, x: torch.Tensor, path: Path) -> Path:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    edge = to_edge_transform_and_lower(torch.export.export(module, (x,)), partitioner=[XnnpackPartitioner()])
    path.write_bytes(edge.to_executorch().buffer)
    return path


def main() -> int:
    torch.manual_seed(0)
    nn = torch.nn
    net = nn.Sequential(OrderedDict(conv=nn.Conv2d(3, 8, 3), norm=nn.BatchNorm2d(8), relu=nn.ReLU()))
    net.head = nn.Sequential(nn.Flatten(), nn.Linear(8 * 14 * 14, 10))
    x = torch.randn(1, 3, 16, 16)
    with tempfile.TemporaryDirectory() as folder:
        port = lower(net.eval(), x, Path(folder, "net.pte"))
        report = lockstep.verify(net, port, engine="executorch_engine:ExecuTorch", inputs=x)
    print(report)
    return 0 if report else 1


if __name__ == "__main__":
    sys.exit(main())
