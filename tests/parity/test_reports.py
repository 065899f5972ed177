"""One mismatch in each form of report. The faulty module's name would act if any form took it for markup."""

from __future__ import annotations

import copy
import html
import json
import re
import shutil
import subprocess
from collections import OrderedDict
from xml.etree import ElementTree

import pytest
import torch
from torch import nn

NAME = "<img src=x onerror=alert(1)>&amp;\"']]>\x1b[31m"
SHOWN = NAME.partition("\x1b")[0]

# Loads the report in a narrow frame, works its controls, and writes what it found into its own title.
HARNESS = """<iframe src="report.html" width="420" height="800"></iframe><script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  const visible = selector => all(selector).filter(element => element.getBoundingClientRect().height > 0).length;
  const found = {
    verdict: page.querySelector("h1").innerText, blamed: page.querySelector("#divergence dd").innerText,
    injected: all("img, script, link").length, requests: frames[0].performance.getEntriesByType("resource").length,
    faults: visible(".depth circle.fault"), bars: visible(".histogram .bar"), cells: visible(".heat-map .cell"),
    linked: page.querySelector(page.querySelector("circle.fault").parentNode.getAttribute("href")).innerText,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth, rows: visible("#layers tbody tr"),
  };
  page.querySelector("#layers label").click();
  document.title = JSON.stringify({...found, differing: visible("#layers tbody tr")});
};
</script>"""


@pytest.fixture(scope="module")
def written(module_lockstep):
    """The folder with the reports, and what the terminal was sent."""
    torch.manual_seed(0)
    net = nn.Sequential(OrderedDict(first=nn.Linear(8, 8), act=nn.Tanh(), faulty=nn.Linear(8, 40), last=nn.Tanh()))
    twin, x, folder = copy.deepcopy(net), torch.randn(4, 8), module_lockstep.folder
    twin.faulty.weight.data[7] *= 1.01
    for name, model in (("a.onnx", net), ("b.onnx", twin)):
        torch.onnx.export(model, (x,), folder / name, dynamo=False, output_names=[NAME])
        rename_module(folder / name)
    reports = ("--html", "report.html", "--junit", "report.xml", "--json", "report.json")
    return folder, module_lockstep("verify", "a.onnx", "b.onnx", *reports, exit=1).stdout


def rename_module(path):
    import onnx

    model = onnx.load(path)
    for node in model.graph.node:
        node.name = node.name.replace("faulty", NAME)
    onnx.save(model, path)


def test_the_terminal_gets_no_control_characters_and_ends_with_the_verdict(written):
    _, text = written
    assert SHOWN in text
    assert "\x1b" not in text
    assert text.splitlines()[-1].startswith("mismatch: ")


def test_json_keeps_the_name_and_says_where_the_error_is(written):
    report = json.loads((written[0] / "report.json").read_text())
    (output,) = report["outputs"]
    assert (output["name"], report["first_divergence"]["module"]) == (NAME, NAME)
    assert output["max_abs_at"]["index"][1] == 7
    assert output["share_outside"] == pytest.approx(1 / 40, rel=0.1)
    assert report["tolerance"]["source"] == "default"


def test_junit_is_well_formed_and_counts_its_failures(written):
    suite = ElementTree.parse(written[0] / "report.xml").find("testsuite")
    assert int(suite.get("failures")) == len(suite.findall("testcase/failure")) == 2
    assert suite.findall("testcase")[1].get("name").startswith(f"output {SHOWN}")


def test_the_page_works_in_a_browser(written):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("no Chromium to open the page in")
    folder, _ = written
    (folder / "harness.html").write_text(HARNESS)
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-first-run",
               "--allow-file-access-from-files", f"--user-data-dir={folder / 'profile'}", "--dump-dom"]  # fmt: skip
    dom = subprocess.check_output([browser, *options, (folder / "harness.html").as_uri()], text=True, timeout=120)
    found = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))

    assert found["verdict"] == "mismatch"
    assert found["blamed"].startswith(SHOWN)
    assert (found["injected"], found["requests"], found["overflow"]) == (0, 0, 0)
    assert (found["faults"], found["rows"], found["differing"]) == (1, 4, 2)
    assert "at fault" in found["linked"]
    assert found["bars"] > 0
    assert found["cells"] >= 4
