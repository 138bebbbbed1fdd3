"""Reads the commands of the README and the guides, and holds their output to what the page shows.

A block of `sh` has commands. One of `console` has commands after "$ ", each with a part of its
output. One of `yaml` begins with a comment that names its file. Any other block is an
error. In running text and tables, code that starts with a program and has more words is a command
too; one that only names a command, as `braid gc` does, is asked for its help.
"""

import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from support import paths

PAGES = {page.stem: page for page in paths.ROOT.glob("docs/guides/*.md")}
PAGES["README"] = paths.ROOT / "README.md"

_PARTS = re.compile(r"^```(\w*)\n(.*?)^```$|`([^`]+)`|^\n( {4}\S)", re.M | re.S)
_PROGRAMS = r"braid|man|make|curl|kubectl|helm|dotnet-\w+"
_UNIT = r"(?:[nµum]?s|min|[KMGT]iB|B|bytes)\b"
_FIGURE = re.compile(rf"[-+<]?\d+(?:[.,]\d+)*(?: ?{_UNIT})?")


@dataclass
class Command:
    line: str
    shown: list[str] = field(default_factory=list)


class NotShown(AssertionError):
    pass


def _commands(kind: str, block: str) -> list[Command]:
    commands = []
    for line in re.sub(r"\\\n\s*", "", block).splitlines():
        if (kind == "sh" and line) or line.startswith("$ "):
            commands.append(Command(re.sub(r"\s+# .*", "", line.removeprefix("$ "))))
        elif line:
            commands[-1].shown.append(line)
    return commands


def steps(page: Path) -> list[Command]:
    found = []
    for kind, block, code, indented in _PARTS.findall(page.read_text()):
        assert not indented, f"{page.name} has an indented block, which nothing would run"
        if kind == "yaml":
            name = re.match(r"# (\S+)", block)[1]
            found.append(Command(f"cat > {name} <<'END'\n{block}END"))
        elif block:
            assert kind in ("sh", "console"), f"{page.name} has a block of '{kind}'"
            found += _commands(kind, block)
        elif re.match(rf"(sudo|{_PROGRAMS}) ", code := " ".join(code.split())):
            is_only_a_name = re.fullmatch(r"(braid|dotnet-\w+)( [a-z][a-z-]*)+", code)
            found.append(Command(f"{code} --help" if is_only_a_name else code))
    return found


def shape(text: str) -> str:
    """Without its figures, and whatever their widths do to columns and the ends of lines."""
    return " ".join(_FIGURE.sub("#", text).split())


def missing_lines(command: Command, output: str) -> list[str]:
    """Those that the page shows and the output lacks. In the page, "..." stands for anything."""
    actual = shape(output)
    return [
        line
        for line in command.shown
        if not re.search(".*".join(re.escape(shape(part)) for part in line.split("...")), actual)
    ]


def check(command: Command, output: str) -> None:
    print(f"$ {command.line}\n{output}", flush=True)
    missing = textwrap.indent("\n".join(missing_lines(command, output)), "    ")
    if missing:
        raise NotShown(f"`{command.line}` did not print\n{missing}\nbut\n{output}")


def installing() -> Command:
    """The README's first command, which installs the archive."""
    return steps(PAGES["README"])[0]
