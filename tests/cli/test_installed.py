"""The installed tree and the samples, as a user meets them."""

import os
import subprocess
import sys

import numpy as np


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_moved_tree_converts_verifies_and_runs_with_its_own_libraries(installed, build, save_onnx, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((5, 3), np.float32))
    program, bare = installed / "bin/lockstep", {"cwd": tmp_path, "env": {}}
    assert "exact" in output_of(program, "convert", save_onnx("y = Relu(x)"), **bare)
    assert "f32[5,3]" in output_of(program, "run", "model.lks", "--inputs", "x.npy", "-o", "y.safetensors", **bare)
    for binary in (program, *installed.glob("lib/*.so")):
        libraries = output_of("ldd", binary, env={"PATH": os.defpath})
        assert str(build) not in libraries
        assert "not found" not in libraries
    assert "complete -o default" in (installed / "share/bash-completion/completions/lockstep").read_text()


def test_the_embedding_samples_build_against_the_cmake_package(installed, root, tmp_path):
    output_of("cmake", "-S", root / "samples/embedding", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={installed}", "-GNinja")
    output_of("cmake", "--build", tmp_path)
    model = tmp_path / "accumulator.lks"
    output_of(tmp_path / "build_model", model)
    assert output_of(tmp_path / "run_model", model) == "total: 21 18\ntotal: 42 36\n"
    assert output_of(tmp_path / "run_threads", model).split() == ["[6,6]", "[12,12]", "[18,18]", "[24,24]"]


def test_the_installed_headers_are_complete_and_leave_out_the_kernels(installed, tmp_path):
    include = installed / "include"
    headers = [path.relative_to(include) for path in include.rglob("*.h*")]
    (tmp_path / "all.cpp").write_text("".join(f'#include "{header}"\n' for header in headers))
    compiler = os.environ.get("CXX", "c++")
    output_of(compiler, "-std=c++20", "-fsyntax-only", f"-I{include}", f"-I{include}/lockstep", tmp_path / "all.cpp")
    assert not {"cpu", "cuda", "passes"} & {header.parent.name for header in headers}


def test_every_sample_model_converts_and_verifies(program, root, tmp_path):
    said = output_of(sys.executable, root / "samples/run_all.py", program, tmp_path)
    written = len(list(tmp_path.glob("*.lks")))
    assert written >= len(list(root.glob("samples/models/*.py")))
    assert f"{written} of {written} samples" in said
