import runpy

import pytest


@pytest.mark.parametrize(
    ("name", "include", "complaint"),
    [
        ("runtime/planning/plan.cpp", '"ops/device.h"', None),
        ("ops/plain.cpp", '"runtime/planning/plan.h"', "may not include"),
        ("parity/engines/libtorch/engine.cpp", "<ATen/ATen.h>", None),
        ("mappings/aten/views.cpp", "<ATen/ATen.h>", "belongs in converter/torch/"),
        ("runtime/planning/plan.cpp", "<onnxruntime_cxx_api.h>", "belongs in parity/engines/onnxruntime/"),
    ],
)
def test_includes(root, name, include, complaint):
    violations = runpy.run_path(root / "tools/folder_order.py")["violations"]
    found = list(violations(name, f"#include {include}\n"))
    assert [complaint in problem for problem in found] == ([True] if complaint else [])
