"""Times a decoder's tokens and long loops, and prints Markdown tables. Run it as `python -m bench.decode`.

Every engine reads the same prompt and is then fed the same tokens, one a call, and its logits must agree with eager
PyTorch's. A token's time includes bringing its logits to the host. llama.cpp joins in on the CPU where the packages
llama-cpp-python and gguf are installed.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.llama import SHAPES, GrowingCache, Llama, StaticCache

# Takes tokens and the position of the first, and gives the logits that follow. Position 0 starts anew.
Step = Callable[[Tensor, int], Tensor]
# Of the largest logit.
AGREEMENT = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}


def print_table(title: str, header: Sequence[str], rows: Iterator[Sequence[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


class Decoding:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.llama = Llama(SHAPES[options.shape]).to(getattr(torch, options.dtype)).eval().requires_grad_(False)
        self.ids = torch.randint(self.llama.shape.vocabulary, (1, options.prompt + options.tokens))
        self.convert()
        self.llama.to(options.device)

    def convert(self) -> None:
        import lockstep

        ids = self.ids[:, :3].clone()
        tokens, length = torch.export.Dim("tokens", max=self.options.room), torch.export.Dim("length", max=1 << 20)
        past = self.llama.empty_cache(5)
        programs = {
            "static": (StaticCache(self.llama, self.options.room), torch.arange(3), {0: tokens}),
            "growing": (GrowingCache(self.llama), past, [{2: length}] * len(past)),
        }
        for name, (module, second, sizes) in programs.items():
            program = torch.export.export(module, (ids, second), dynamic_shapes=({1: tokens}, sizes))
            torch.export.save(program, self.folder / "model.pt2")
            lockstep.convert(self.folder / "model.pt2", self.folder / f"{name}.lks", verify=False)

    def load(self, name: str) -> Any:
        import lockstep

        return lockstep.load(self.folder / f"{name}.lks", device=self.options.device, threads=self.options.threads)

    def static(self, model: Callable[..., Tensor], device: str) -> Step:
        positions = torch.arange(self.options.room, device=device)
        return lambda ids, first: model(ids.to(device), positions[first : first + ids.shape[1]]).cpu()

    def growing(self, model: Callable[..., Sequence[Tensor]], device: str) -> Step:
        empty = [tensor.to(device) for tensor in self.llama.empty_cache(0)]
        past = list(empty)

        def step(ids: Tensor, first: int) -> Tensor:
            logits, *past[:] = model(ids.to(device), past if first else empty)
            return logits.cpu()

        return step

    def carried(self) -> Step:
        model = self.load("growing")
        names = list(model.inputs)[1:]
        model = model.carrying(dict(zip(list(model.outputs)[1:], names, strict=True)))
        empty = [tensor.cpu() for tensor in self.llama.empty_cache(0)]
        return lambda ids, first: model(ids) if first else model(ids, *empty)

    def handed_back(self) -> Step:
        model = self.load("growing")
        return self.growing(lambda ids, past: model(ids, *past), "cpu")

    def replayed(self) -> Step:
        """`torch.compile`, with the step for one token in a CUDA graph."""
        model = StaticCache(self.llama, self.options.room)
        eager, compiled = self.static(model, "cuda"), torch.compile(model, fullgraph=True, dynamic=False)
        token, position = self.ids[:, :1].cuda(), torch.zeros(1, dtype=torch.long, device="cuda")
        for _ in range(3):
            compiled(token, position)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            logits = compiled(token, position)

        def step(ids: Tensor, first: int) -> Tensor:
            if ids.shape[1] > 1:
                return eager(ids, first)
            token.copy_(ids)
            position.fill_(first)
            graph.replay()
            return logits.cpu()

        return step

    def llama_cpp(self) -> Step:
        import llama_cpp

        path, threads = self.folder / "model.gguf", self.options.threads
        self.llama.save_gguf(path, self.options.room)
        kind = {"float32": llama_cpp.GGML_TYPE_F32}.get(self.options.dtype, llama_cpp.GGML_TYPE_F16)
        settings = {"n_ctx": self.options.room, "n_threads": threads, "n_threads_batch": threads, "verbose": False}
        model = llama_cpp.Llama(str(path), type_k=kind, type_v=kind, **settings)

        def step(ids: Tensor, first: int) -> Tensor:
            model.n_tokens = first
            model.eval(ids[0].tolist())
            logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
            return torch.tensor(np.ctypeslib.as_array(logits, (1, self.llama.shape.vocabulary)))

        return step

    def engines(self) -> Iterator[tuple[str, str, Callable[[], Step]]]:
        """Eager PyTorch comes first for each kind of cache."""
        device = self.options.device
        yield "static", "eager PyTorch", lambda: self.static(StaticCache(self.llama, self.options.room), device)
        yield "static", "Lockstep", lambda: self.static(self.load("static"), "cpu")
        if device != "cpu":
            yield "static", "`torch.compile`, replayed", self.replayed
        elif all(map(importlib.util.find_spec, ("llama_cpp", "gguf"))):
            yield "static", "llama.cpp", self.llama_cpp
        else:
            print("llama.cpp is left out: it needs llama-cpp-python and gguf.", file=sys.stderr)
        yield "growing", "eager PyTorch", lambda: self.growing(GrowingCache(self.llama), device)
        yield "growing", "Lockstep, carried", self.carried
        yield "growing", "Lockstep, handed back", self.handed_back

    def decode(self, step: Step) -> tuple[float, Tensor]:
        """The mean seconds of a token in the fastest generation, and the logits."""
        prompt, means = self.options.prompt, []
        for _ in range(self.options.rounds):
            logits = [step(self.ids[:, :prompt], 0)]
            start = time.perf_counter()
            logits += [step(self.ids[:, i : i + 1], i) for i in range(prompt, self.ids.shape[1])]
            means.append((time.perf_counter() - start) / self.options.tokens)
        return min(means), torch.cat(logits)

    def reading_time(self) -> float:
        """The faster of a sum and a matrix-vector product over as many bytes as the weights have."""
        size = sum(weight.nbytes for weight in self.llama.parameters())
        block = torch.ones(size // 4096, 1024, device=self.options.device)
        readers = (lambda: block.sum().item(), lambda: (block @ block[0])[0].item())
        return min(statistics.median(seconds_of(read) for _ in range(15)) for read in readers)

    def report(self) -> None:
        options, reading = self.options, self.reading_time()

        def rows() -> Iterator[Sequence[object]]:
            eager: dict[str, tuple[float, Tensor]] = {}
            for cache, name, make in self.engines():
                seconds, logits = self.decode(make())
                base, wanted = eager.setdefault(cache, (seconds, logits))
                error = float((logits - wanted).abs().max() / wanted.abs().max())
                if not error <= AGREEMENT[options.dtype]:
                    raise SystemExit(f"{name}: the logits differ by {error:.2g} of the largest")
                yield cache, name, seconds * 1e3, seconds / base, seconds / reading, f"{error:.0e}"

        where = f"{options.threads} threads" if options.device == "cpu" else torch.cuda.get_device_name()
        print_table(
            f"{options.shape}, {options.dtype}, {where}: {options.tokens} tokens after a prompt of {options.prompt}. "
            f"Reading the weights once takes {reading * 1e3:.2f} ms.",
            ["Cache", "Engine", "Milliseconds a token", "Over eager", "Over reading", "Largest difference"],
            rows(),
        )


class WriteRows(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        out, h = torch.zeros_like(x), x[0]
        for i in range(x.size(0)):
            h = torch.tanh(h + x[i])
            out[i] = h
        return out


class AppendToList(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        out = [x[0]]
        for i in range(x.size(0)):
            out.append(torch.tanh(out[-1] + x[i]))
        return torch.stack(out)


class Concatenate(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        out = x[0].view(2, 1, -1)
        for i in range(x.size(0)):
            out = torch.cat((out, torch.tanh(out[:, -1:] + x[i].view(2, 1, -1))), 1)
        return out


def report_loops(options: argparse.Namespace, folder: Path) -> None:
    import lockstep

    def rows() -> Iterator[Sequence[object]]:
        for module in (WriteRows(), AppendToList(), Concatenate()):
            torch.jit.script(module).save(folder / "loop.pt")
            lockstep.convert(folder / "loop.pt", folder / "loop.lks", specs=["f32[rows=5,256]"], verify=False)
            model = lockstep.load(folder / "loop.lks", device=options.device, threads=options.threads)
            inputs = [torch.randn(count, 256) for count in (1000, 10_000, 100_000)]
            torch.testing.assert_close(model(inputs[0]), module(inputs[0]))
            times = [min(seconds_of(model, x) for _ in range(options.rounds)) * 1e3 for x in inputs]
            eager = seconds_of(module, inputs[1]) * 1e3
            yield type(module).__name__, *times, max(times[1] / times[0], times[2] / times[1]), eager

    header = ["Loop", "1,000", "10,000", "100,000", "Worst factor for ten times", "Eager PyTorch on the CPU, 10,000"]
    print_table("Milliseconds, by iterations. Each makes a row of 256 floats:", header, rows())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["tokens", "loops"], metavar="tokens|loops")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--shape", choices=SHAPES, help="135m on the CPU and 1b on a GPU")
    parser.add_argument("--dtype", choices=AGREEMENT, help="float32 on the CPU and bfloat16 on a GPU")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--prompt", type=int, default=128)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--room", type=int, default=1024, help="the length of the static cache")
    parser.add_argument("--rounds", type=int, default=3, help="the fastest one counts")
    options = parser.parse_args()
    if unknown := set(options.sections) - {"tokens", "loops"}:
        parser.error(f"there is no section {unknown.pop()}")
    options.shape = options.shape or ("135m" if options.device == "cpu" else "1b")
    options.dtype = options.dtype or ("float32" if options.device == "cpu" else "bfloat16")
    sys.path.insert(0, str(options.build.resolve() / "python"))
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        if "tokens" in options.sections:
            Decoding(options, Path(folder)).report()
        if "loops" in options.sections:
            report_loops(options, Path(folder))


if __name__ == "__main__":
    main()
