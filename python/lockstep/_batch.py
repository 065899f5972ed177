"""Converting many models, on this machine or over a Dask cluster."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from lockstep._errors import BadInputError
from lockstep._program import AnyPath, ModelOptions, call

SHARDS_PER_THREAD = 4
SHARD_RETRIES = 2


@dataclass(frozen=True)
class ModelResult:
    path: str
    exit: int
    verdict: str | None
    cached: bool
    message: str
    written: Path | None
    """The converted file, where there is one."""


@dataclass(frozen=True)
class BatchReport:
    """True in a condition where every model passed. `str` gives the table that the command prints."""

    exit: int
    """The highest among the models."""
    models: list[ModelResult]
    data: dict[str, Any] = field(repr=False)
    """The whole JSON report."""
    text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.exit == 0

    def __str__(self) -> str:
        return self.text


class BatchOptions(ModelOptions, total=False):
    jobs: int
    shard: str
    timeout: float
    memory: float
    force: bool


def batch(
    source: AnyPath,
    output: AnyPath,
    *,
    specs: Sequence[str] = (),
    verify: bool = True,
    client: Any = None,
    **options: Unpack[BatchOptions],
) -> BatchReport:
    """Converts the models of a folder tree or a manifest into the folder `output`, skipping what is unchanged.

    With a `distributed.Client`, its workers share the models out. They need this package, and must see `source`
    and `output` under the same paths. A model that fails is a line in the report, not an exception.
    """
    flags = {**options, "input": specs, "no_verify": not verify, "output": output}
    data, text = call("batch", [source], flags) if client is None else _spread(client, Path(source).absolute(), flags)
    models = [
        ModelResult(
            model["path"],
            model["exit"],
            model["verdict"],
            model["cached"],
            model["message"],
            Path(output, model["output"]) if model["output"] else None,
        )
        for model in data["models"]
    ]
    return BatchReport(data["exit"], models, data, text)


def _spread(client: Any, source: Path, flags: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """A task for each shard. One that is run again after its worker died finds its finished models unchanged."""
    if "shard" in flags:
        raise BadInputError("`shard` cannot go with `client`, which makes its own shards")
    # A worker runs a task on each of its threads, so a task takes one core.
    shared: dict[str, Any] = {"jobs": 1, "threads": 1, **flags}
    for name in ("output", "cotangents", "plugin", "torch_library"):
        if value := shared.get(name):
            shared[name] = [
                Path(path).absolute() for path in ([value] if isinstance(value, (str, os.PathLike)) else value)
            ]
    junit, (output,) = shared.pop("junit", None), shared["output"]

    count = SHARDS_PER_THREAD * max(1, sum(client.nthreads().values()))
    shards = [{**shared, "shard": f"{index}/{count}"} for index in range(count)]
    client.gather(
        [client.submit(call, "batch", [source], shard, pure=False, retries=SHARD_RETRIES) for shard in shards]
    )

    reports = [output / f"report.{index}-of-{count}.json" for index in range(count)]
    merged = call("merge", reports, {"output": output, "junit": junit})
    for index in range(count):
        for stem, extension in (("report", "json"), ("junit", "xml"), ("index", "html")):
            (output / f"{stem}.{index}-of-{count}.{extension}").unlink(missing_ok=True)
    return merged
