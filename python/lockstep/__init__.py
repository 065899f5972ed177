"""Convert PyTorch and ONNX models to native ops, verify the result, and run it without PyTorch."""

from lockstep import _native
from lockstep._batch import BatchReport, ModelResult, batch
from lockstep._engine import Engine, Visit
from lockstep._errors import BadInputError, LockstepError, UnsupportedError, VerificationError
from lockstep._jobs import convert, record, verify
from lockstep._model import Model, load
from lockstep._report import Report

__version__ = _native.version()

__all__ = [
    "BadInputError",
    "BatchReport",
    "Engine",
    "LockstepError",
    "Model",
    "ModelResult",
    "Report",
    "UnsupportedError",
    "VerificationError",
    "Visit",
    "batch",
    "convert",
    "load",
    "record",
    "verify",
]
