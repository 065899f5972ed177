"""Random PyTorch programs, to test conversions against eager PyTorch. `python -m tools.programs --help` runs them.

program = generate(seed)
module, example = program.module(), program.example()
saved = save(program, "pt2", folder)  # saved.path, and saved.specs for `--input`
"""

from tools.programs.forms import FORMS, CaptureError, Saved, save
from tools.programs.generator import generate
from tools.programs.program import Program

__all__ = ["FORMS", "CaptureError", "Program", "Saved", "generate", "save"]
