"""Fuzzes Lockstep's own parsers with libFuzzer, under ASan and UBSan: ./x exec python tests/fuzz/run.py

It needs a finished build, and a clang++ of version 17 or later with its sanitizer runtimes. Only the parsers and the
shape rules are compiled again; the rest comes from the build's libraries. Findings land in build/fuzz.
"""

import argparse
import io
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
WORK = BUILD / "fuzz"
SEPARATOR = b"\n--part--\n"
TARGETS = ["tensor_file", "lks_file", "lks_model", "pt2", "pickle", "specs", "manifest"]
SOURCES = [
    "tests/fuzz/targets.cpp",
    "app/batch/listing.cpp",
    "converter/export/*.cpp",
    "converter/pickle.cpp",
    "core/sizes/expr*.cpp",
    "core/files/*.cpp",
    "core/graph/input_spec.cpp",
    "core/graph/named_attributes.cpp",
    "core/tensors/tensor.cpp",
    "ops/*/shapes.cpp",
    "runtime/storage/lks_file.cpp",
    "runtime/storage/restore_model.cpp",
]
SANITIZERS = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize=vptr", "-fno-sanitize-recover=all"]


def build_fuzzer(compiler):
    prefix = Path(sys.prefix)

    def compile_one(source):
        output = WORK / "objects" / source.relative_to(ROOT).with_suffix(".o")
        output.parent.mkdir(parents=True, exist_ok=True)
        includes = [f"-I{ROOT}", f"-I{BUILD / 'generated'}", "-isystem", prefix / "include"]
        flags = ["-std=c++20", "-gline-tables-only", "-D_GLIBCXX_ASSERTIONS", *SANITIZERS, *includes]
        subprocess.run(["ccache", compiler, *flags, "-c", source, "-o", output], cwd=ROOT, check=True)
        return output

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, [source for pattern in SOURCES for source in ROOT.glob(pattern)]))
    libraries = [f"-L{BUILD / 'lib'}", "-llockstep_tools", "-llockstep", f"-L{prefix / 'lib'}", "-lz"]
    search_path = f"-Wl,-rpath,{BUILD / 'lib'}:{prefix / 'lib'},-rpath-link,{prefix / 'lib'}"
    subprocess.run([compiler, *SANITIZERS, *objects, *libraries, search_path, "-o", WORK / "fuzzer"], check=True)


def written_by(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def parts_of(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as file:
        return SEPARATOR.join(name.encode() + b"\n" + file.read(name) for name in file.namelist())


def write_seeds():
    import numpy as np
    import safetensors.numpy
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = torch.nn.Conv1d(2, 2, 3)

        def forward(self, x):
            y = torch.nn.functional.max_pool1d(self.conv(x), 2)
            return {"y": torch.cat([y, x[:, :, 1:]], 2).flatten(0, 1).softmax(-1).cumsum(0), "n": x.shape[0] * 2}

    array = np.arange(6, dtype=">i2").reshape(2, 3).T
    program = torch.export.export(Net(), (torch.ones(2, 2, 6),), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    torch.export.save(program, WORK / "net.pt2")
    subprocess.run([BUILD / "bin/lockstep", "convert", WORK / "net.pt2", "--no-verify", "--quiet"], check=True)
    models = [WORK / "net.lks", *ROOT.glob("tests/**/*.lks")]

    def model_parts(path):
        with safetensors.safe_open(path, "np") as file:
            text = file.metadata()["lockstep.model"].encode()
        return text + SEPARATOR + safetensors.numpy.save(safetensors.numpy.load_file(path))

    seeds = {
        "tensor_file": [
            written_by(lambda file: np.save(file, array)),
            written_by(lambda file: np.savez(file, array)),
            written_by(lambda file: np.savez_compressed(file, x=array)),
            safetensors.numpy.save({"a": np.ones(2, "f4"), "b": np.ones((1, 2), "?")}, {"order": '["b","a"]'}),
        ],
        "lks_file": [path.read_bytes() for path in models],
        "lks_model": [model_parts(path) for path in models],
        "pt2": [parts_of((WORK / "net.pt2").read_bytes())],
        "pickle": [parts_of(written_by(lambda file: torch.save({"a": [torch.ones(2, 3).T, (torch.ones(1),)]}, file)))],
        "specs": [b'x=f32[n=2,3]:-1..1.5\ni64[n]:0..9\nmode="a\\u00e9"\nnone\n1e-5'],
        "manifest": [b"\xef\xbb\xbf# note\r\n'a b/../c.pt' --input \"f32[1]\"\n/d\\ e.pt\nA.pt\na.pt\n"],
    }
    for target, contents in seeds.items():
        (WORK / target).mkdir(exist_ok=True)
        for index, content in enumerate(contents):
            (WORK / target / f"seed{index}").write_bytes(content)


def fuzz(target, seconds):
    command = [WORK / "fuzzer", WORK / target, f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=4096"]
    # LibTorch, which has the operators' schemas, frees little. The parsers are both here and in the libraries.
    environment = {"LOCKSTEP_FUZZ_TARGET": target, "ASAN_OPTIONS": "detect_leaks=0:detect_odr_violation=0"}
    command.append(f"-artifact_prefix={WORK / target}-")
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, errors="replace", check=False)
    (WORK / f"{target}.log").write_text(done.stderr)
    outcome = done.stderr.splitlines()[-1] if done.returncode == 0 else f"FAILED, see {WORK / target}.log"
    print(f"{target}: {outcome}", flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target; 0 only builds")
    parser.add_argument("--compiler", default="clang++")
    arguments = parser.parse_args()
    build_fuzzer(arguments.compiler)
    if arguments.seconds == 0:
        return 0
    if not (WORK / TARGETS[-1]).exists():
        write_seeds()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(lambda target: fuzz(target, arguments.seconds), arguments.targets))) else 1


if __name__ == "__main__":
    sys.exit(main())
