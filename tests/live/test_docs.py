"""Every link within the README and docs/ leads somewhere, and no page cites what users lack."""

import re
from collections import Counter
from urllib.parse import unquote

import pytest

from support import paths

pytestmark = pytest.mark.mostly_waits

PAGES = [paths.ROOT / "README.md", *sorted((paths.ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them: a heading that repeats gets -1, -2 and so on."""
    seen = Counter()
    for heading in re.findall(r"^#+ +(.+)", prose(page), re.MULTILINE):
        words = re.sub(r"\]\(.*?\)", "", heading).lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def broken_links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"(`+).+?\1", "", prose(page))):
        if re.match(r"\w+:", link):
            continue
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# `braid info`\n## JSON\n## JSON\n```\n# Comment\n```\n")
    good = ["other.md", "other.md#braid-info", "other.md#json-1", "#top", "https://example.com/a"]
    bad = ["gone.md", "other.md#comment", "other.md#json-2", "#json"]
    page = tmp_path / "page.md"
    page.write_text("# Top\n`a[0](b)` " + " ".join(f"[`a`]({link})" for link in good + bad))
    assert list(broken_links(page)) == bad


def test_every_link_resolves():
    assert [f"{page.name}: {link}" for page in PAGES for link in broken_links(page)] == []


def test_no_page_cites_a_folder_beside_the_checkout():
    assert [page.name for page in PAGES if "../shared" in page.read_text()] == []
