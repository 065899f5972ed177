"""The commands of the tutorial and the README run, and print what those pages show."""

import os
import re
import subprocess

FIGURE = re.compile(r"\d+(\.\d+)*(e[+-]\d+)?")


def without_figures(text):
    """They vary with the processor, and the widths of columns with them."""
    return "".join(" ".join(FIGURE.sub("N", line).split()) + "\n" for line in text.splitlines())


def check_command(command, shown, folder, environment):
    done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == command.endswith("# exits with 1"), f"{command}\n{done.stdout}{done.stderr}"
    printed = without_figures(done.stdout)
    for excerpt in shown.split("...\n"):
        assert without_figures(excerpt) in printed, f"{command} no longer prints\n{excerpt}but\n{done.stdout}"


def test_the_commands_print_what_the_pages_show(root, build, tmp_path):
    """A Python block is the file that its first line names."""
    environment = {**os.environ, "PATH": f"{build}/bin:{os.environ['PATH']}", "PYTHONPATH": str(build / "python")}
    for page in ("docs/tutorial.md", "README.md"):
        text = (root / page).read_text()
        for source, name in re.findall(r"^```python\n(# (\w+\.py)\n.*?)^```", text, re.M | re.S):
            (tmp_path / name).write_text(source)
        sessions = "".join(re.findall(r"^```console\n(.*?)^```", text, re.M | re.S))
        assert sessions, page
        for step in re.split(r"^\$ ", sessions, flags=re.M)[1:]:
            check_command(*step.split("\n", 1), tmp_path, environment)
