"""For test suites."""

from __future__ import annotations

from typing import Any

from lockstep._jobs import verify
from lockstep._report import Report

__all__ = ["assert_parity"]


def assert_parity(module: Any, inputs: Any = None, **options: Any) -> Report:
    """Fails unless `module`, once converted, computes what PyTorch does. The options are those of `verify`.

    A comparison that could not have failed, such as one of outputs that are all NaN, fails too.
    """
    __tracebackhide__ = True
    report = verify(module, inputs=inputs, **options)
    if not report.passed:
        raise AssertionError(f"the verdict is {report.verdict}\n{report}")
    return report
