"""What a conversion or a verification found."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Report:
    """True in a condition where it passed. `str` gives the table that the command prints."""

    verdict: str | None
    """One of exact, close, rounding, mismatch and inconclusive; None where nothing was compared."""
    written: Path | None
    """The converted file, where one was written."""
    data: dict[str, Any] = field(repr=False)
    """The whole JSON report."""
    text: str = field(repr=False)

    @property
    def passed(self) -> bool:
        return self.verdict in ("exact", "close", "rounding")

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text
