"""Writes the completions for bash and zsh: the commands' options, put into a template each."""

import re
from collections.abc import Iterator
from pathlib import Path
from shlex import quote

from help_text import Command, Option

ZSH_ACTIONS = {
    "file": "_files",
    "directory": "_files -/",
    "pid": "_pids",
    "profile": "_braid_profiles",
}


def fill(template: str, **parts: list[str]) -> str:
    """Puts each part in the place of the line `# @NAME@`, as deeply indented."""
    return re.sub(
        r"^(\t*)# @(\w+)@\n",
        lambda match: "".join(f"{match[1]}{line}\n" for line in parts[match[2].lower()]),
        Path(__file__).with_name(template).read_text(),
        flags=re.MULTILINE,
    )


def bash_options(command: Command) -> Iterator[str]:
    yield f"{command.name}) takes=("
    for name, option in command.options.items():
        value = f"words {' '.join(option.choices)}" if option.choices else option.kind or "text"
        yield f"\t[{name}]={quote(value if option.value else 'nothing')}"
    if command.reads_files:
        yield "\t[operand]=file"
    if command.launches:
        yield "\t[--]=command"
    yield "\t) ;;"


def bash(commands: list[Command]) -> str:
    return fill(
        "template-bash.sh",
        commands=[command.name for command in commands],
        options=[line for command in commands for line in bash_options(command)],
    )


def zsh_text(text: str) -> str:
    return re.sub(r"([][\\:])", r"\\\1", text.replace("`", ""))


def zsh_specification(name: str, option: Option) -> str:
    # Each may come again: many are lists, and braid refuses what is given too often.
    if not option.value:
        return f"*{name}[{zsh_text(option.text)}]"
    action = ZSH_ACTIONS.get(option.kind, " ")
    if any(option.choices.values()):
        described = (f'{word}\\:"{zsh_text(text)}"' for word, text in option.choices.items())
        action = f"(({' '.join(described)}))"
    elif option.choices:
        action = f"({' '.join(option.choices)})"
    joint = "=" if name.startswith("--") else "+"
    return f"*{name}{joint}[{zsh_text(option.text)}]:{zsh_text(option.value)}:{action}"


def zsh_options(command: Command) -> Iterator[str]:
    yield f"{command.name}) launches={int(command.launches)} specifications=("
    for name, option in command.options.items():
        yield f"\t{quote(zsh_specification(name, option))}"
    if command.reads_files:
        yield "\t'*:file:_files'"
    yield "\t) ;;"


def zsh(commands: list[Command]) -> str:
    return fill(
        "template.zsh",
        commands=[quote(f"{command.name}:{command.summary}") for command in commands],
        options=[line for command in commands for line in zsh_options(command)],
    )
