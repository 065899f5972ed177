"""Random programs of sizes, views and promotion, each of which must give exactly what PyTorch gives.

A seed makes many cases into one scripted function, so that they cost one conversion.
"""

import os
import random

import pytest
import torch

SEEDS = range(int(os.environ.get("LOCKSTEP_PROPERTY_SEEDS", 2)))
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]


def valid_cases(make_case, count, inputs):
    """Cases that PyTorch accepts on all `inputs`. Each is a list of statements that leaves its result in `y`."""
    cases = []
    while len(cases) < count:
        case = make_case()
        try:
            for x in inputs:
                exec("\n".join(case), {"torch": torch, "x": x.clone()})
        except (RuntimeError, IndexError, TypeError, ZeroDivisionError):
            continue
        cases.append(case)
    return cases


def check(lockstep, cases, spec, inputs):
    lines = ["outputs: List[Tensor] = []", *(line for case in cases for line in (*case, "outputs.append(y)"))]
    function = torch.jit.CompilationUnit("def forward(x):\n  " + "\n  ".join([*lines, "return outputs\n"])).forward
    function.save(str(lockstep.folder / "model.pt"))
    lockstep("convert", "model.pt", "--no-verify", "--input", spec)
    for x in inputs:
        with torch.jit.optimized_execution(False):
            expected = function(x)
        for case, got, want in zip(cases, lockstep.run("model.lks", [x]).values(), expected, strict=True):
            torch.testing.assert_close(
                got, want, rtol=0, atol=0, equal_nan=True, msg=lambda why, case=case: f"{case}\n{why}"
            )


def counting(*sizes):
    return torch.arange(float(torch.Size(sizes).numel())).reshape(sizes)


@pytest.mark.parametrize("seed", SEEDS)
def test_sizes(lockstep, seed):
    rng = random.Random(seed)

    def size(depth):
        if depth == 0:
            return rng.choice(["x.size(0)", "x.size(1)", "x.numel()", str(rng.randint(-4, 7))])
        form = rng.choice(
            ["({} + {})", "({} - {})", "({} * {})", "({} // {})", "({} % {})", "min({}, {})", "max({}, {})"]
        )
        return form.format(size(depth - 1), size(rng.randrange(depth)))

    def case():
        forms = [f"torch.full([1], {size(3)}, dtype=torch.int64)", f"x[{size(2)}:{size(2)}:{rng.randint(1, 3)}]"]
        return [f"y = {rng.choice(forms)}"]

    inputs = [counting(*sizes) for sizes in [(5, 3), (1, 1), (2, 9), (12, 4)]]
    check(lockstep, valid_cases(case, 60, inputs), "f32[rows=5,columns=3]", inputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_writes_through_views(lockstep, seed):
    rng = random.Random(seed)

    def view():
        a, b = rng.randint(-2, 2), rng.randint(-2, 2)
        return rng.choice([
            f".transpose({a}, {b})", f".select({a}, {b})", f".narrow({a}, 1, 2)", f".unsqueeze({a})", ".squeeze()",
            f"[{a}::2]", f"[..., :{b}]", ".flatten()", ".reshape(2, -1)", ".view(-1, 2)", ".contiguous()",
            ".diagonal()",
            f".chunk(2, {a})[-1]", f".unfold({a}, 2, 2)", f".movedim({a}, {b})", ".detach()", f".flip([{a}])",
        ])  # fmt: skip

    def case():
        first, second = ("".join(view() for _ in range(rng.randint(1, 3))) for _ in range(2))
        write = rng.choice([".add_(100)", ".mul_(-2)", ".fill_(7)", ".neg_()"])
        result = rng.choice(["base", "seen + 0"])
        return ["base = x.clone()", f"seen = base{first}", f"base{second}{write}", f"y = {result}"]

    inputs = [counting(2, 4, 3)]
    check(lockstep, valid_cases(case, 80, inputs), "f32[2,4,3]", inputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_promotion(lockstep, seed):
    rng = random.Random(seed)

    def tensor():
        return f"{rng.choice(['x', 'x.flip([0])', 'x[1]'])}.to(torch.{rng.choice(DTYPES)})"

    def case():
        other = rng.choice([tensor(), tensor(), "2", "0.5"])
        form = rng.choice(
            ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} % {}", "{} < {}", "torch.where(x > 2, {}, {})",
             "torch.maximum({}, {})", "torch.stack([{}, {}])", "({} * {}).sum()"]
        )  # fmt: skip
        if other[0] != "x" and ("maximum" in form or "stack" in form):
            other = tensor()
        return [f"y = {form.format(tensor(), other)}"]

    # Powers of two keep every result exact in every dtype.
    inputs = [torch.tensor([1.0, 2.0, 4.0, 8.0])]
    check(lockstep, valid_cases(case, 150, inputs), "f32[4]", inputs)
