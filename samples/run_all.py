"""Makes the models under models/, then converts and verifies each."""

import argparse
import importlib
import shlex
import subprocess
import sys
import warnings
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the lockstep program")
    parser.add_argument("folder", type=Path, help="where the models and the .lks files go")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")  # PyTorch has much to say about tracing and scripting.

    exits = []
    for script in sorted((Path(__file__).parent / "models").glob("*.py")):
        for name, options in importlib.import_module(f"models.{script.stem}").save(arguments.folder).items():
            words = ["convert", str(arguments.folder / name), *options]
            print(f"\n$ lockstep {shlex.join(words)}", flush=True)
            exits.append(subprocess.run([arguments.program, *words], check=False).returncode)
    print(f"\n{exits.count(0)} of {len(exits)} samples converted and verified.")
    return 1 if any(exits) else 0


if __name__ == "__main__":
    sys.exit(main())
