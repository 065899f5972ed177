"""The manual's generated pages are current, and its links lead somewhere."""

import re


def test_generated_pages_are_current(lockstep, root, build):
    hint = "run ./x docs"
    assert (root / "docs/ops.md").read_text() == (build / "generated/ops.md").read_text(), hint
    assert (root / "docs/operators.md").read_text() == lockstep("ops", "--markdown").stdout, hint


def test_links_lead_somewhere(root):
    pages = [*root.glob("*.md"), *(root / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
