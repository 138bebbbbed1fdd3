"""`braid agent --check`. tests/unit/test_agent_config.c has the table of mistakes."""

import re

import pytest

from support import paths

EXAMPLE = (paths.ROOT / "scripts/systemd/agent.yaml").read_text()


def check(braid, scratch, data: bytes, code: int = 0):
    (scratch / "agent.yaml").write_bytes(data)
    return braid.run("agent", "--check", "--config", "agent.yaml", code=code)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_files_from_any_editor_are_read_alike(braid, scratch, encoding, newline):
    text = EXAMPLE.replace("\n", newline)
    assert "long-pause: gc_pause -> snapshot" in check(braid, scratch, text.encode(encoding)).stdout
    misspelt = text.replace("longer_than", "longer_then").encode(encoding)
    line = EXAMPLE[: EXAMPLE.index("longer_than")].count("\n") + 1
    complaint = check(braid, scratch, misspelt, code=2).stderr
    assert f"agent.yaml: line {line}: gc_pause: unknown key 'longer_then'" in complaint


def test_the_examples_in_the_docs_are_valid(braid, scratch):
    pages = "".join((paths.ROOT / "docs" / name).read_text() for name in ("agent.md", "rules.md"))
    examples = re.findall(r"```yaml\n(.*?)```", pages, re.S)
    assert examples
    for example in examples:
        targets = "" if "targets:" in example else "targets: {all: true}\n"
        check(braid, scratch, (targets + example).encode())


def test_a_missing_target_is_refused_before_anything_is_made(braid, scratch):
    config = scratch / "agent.yaml"
    config.write_text(f"targets: {{cgroup: {scratch}/none}}\noutput: {{directory: {scratch}/out}}")
    assert f"{scratch}/none" in braid.run("agent", "--config", config, code=None).stderr
    assert not (scratch / "out").exists()
