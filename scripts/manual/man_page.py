"""Writes a command's help as a page for man(1)."""

import os
import re
import time
from collections.abc import Iterator

from help_text import PROGRAM, Block, Command, Entry, Example, Heading, Prose

SECTIONS = ("Commands", "Examples", "Options", "Targets")


def literal(text: str) -> str:
    """Such that what is copied from the page works in a shell."""
    glyphs = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
    escaped = "".join(glyphs.get(letter, letter) for letter in text)
    return r"\&" + escaped if escaped.startswith(".") else escaped


def breakable(text: str) -> str:
    """Lets a line end within a,b,c and a|b|c."""
    return re.sub(r"([,|])(?=\w)", r"\1\\:", text)


def marked(text: str) -> str:
    """With commands and options in bold."""
    parts = re.split(r"(`[^`]+`|(?<![\w-])--[a-z][\w-]*)", text)
    return "".join(
        rf"\fB{literal(part.strip('`'))}\fR" if index % 2 else breakable(literal(part))
        for index, part in enumerate(parts)
    )


def with_placeholders(text: str) -> str:
    parts = re.split(r"(\b[A-Z][A-Z_]*\b)", text)
    return "".join(
        rf"\fI{part}\fR" if index % 2 else marked(part) for index, part in enumerate(parts)
    )


def page_name(command: Command) -> str:
    return PROGRAM if command.name == PROGRAM else f"{PROGRAM}-{command.name}"


def reference(command: Command) -> str:
    return rf"\fB{literal(page_name(command))}\fR(1)"


def entry_lines(entry: Entry) -> Iterator[str]:
    tags = [
        ", ".join(rf"\fB{literal(name)}\fR" for name in option.names)
        + f" {with_placeholders(option.value)}".rstrip()
        for option in entry.options
    ]
    yield from (".TP", ", ".join(tags), marked(entry.text))
    if entry.choices:
        yield ".RS"
        for choice, text in entry.choices.items():
            yield from (".TP 12", rf"\fB{choice}\fR", marked(text))
        yield ".RE"


def body_lines(blocks: list[Block], commands: list[Command]) -> Iterator[str]:
    section = ""
    for previous, block in zip([None, *blocks], blocks, strict=False):
        wanted = section
        if isinstance(block, Heading) and block.text in SECTIONS:
            wanted = block.text
        elif isinstance(block, Heading):
            wanted = section if section == "Examples" else "Options"
        elif not previous or section == "Description":
            wanted = "Options" if isinstance(block, Entry) else "Description"
        if wanted != section:
            yield f".SH {wanted.upper()}"
        elif isinstance(block, Prose) and not isinstance(previous, Heading):
            yield ".PP"
        section = wanted

        if isinstance(block, Entry):
            yield from entry_lines(block)
        elif isinstance(block, Example):
            yield from (".EX", *map(literal, block.lines), ".EE")
        elif isinstance(block, Prose):
            yield marked(block.text)
        elif block.text == "Commands":
            for command in commands:
                yield from (".TP", reference(command), marked(command.summary))
            yield ".PP"
        elif block.text not in SECTIONS:
            yield f".SS {literal(block.text)}"


def synopsis_lines(command: Command) -> Iterator[str]:
    for index, form in enumerate(command.forms):
        words, _, remark = form.partition("  ")
        name = PROGRAM if command.name == PROGRAM else f"{PROGRAM} {command.name}"
        if index:
            yield ".br"
        line = rf"\fB{literal(name)}\fR{with_placeholders(words.removeprefix(name))}"
        yield f"{line} ({marked(remark.strip())})" if remark else line


def date() -> str:
    seconds = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())
    return time.strftime("%Y-%m-%d", time.gmtime(seconds))


def write(command: Command, program: Command, commands: list[Command], version: str) -> str:
    prose = " ".join(
        block.text for block in command.blocks if isinstance(block, Prose | Entry | Heading)
    )
    related = [c for c in commands if c is not command and f"`{PROGRAM} {c.name}" in prose]
    see_also = ", ".join(map(reference, [program, *related]))
    if command is program:
        see_also = (
            r"The guides and the reference, in \fIshare/doc/braid\fR under the same prefix as "
            r"the program; start at \fIREADME.md\fR."
        )
    summary = command.summary[0].lower() + command.summary[1:]
    lines = [
        f'.TH {literal(page_name(command).upper())} 1 {date()} "{PROGRAM} {version}"',
        *(".nh", ".ad l"),
        *(".SH NAME", rf"{literal(page_name(command))} \- {literal(summary)}"),
        *(".SH SYNOPSIS", *synopsis_lines(command)),
        *body_lines(command.blocks, commands),
        *(".SH SEE ALSO", see_also),
    ]
    return "\n".join(lines) + "\n"
