"""Reads the texts of `braid --help`, as the program's section braid_help holds them.

    Usage: braid NAME ...          The first paragraph has the forms.
    Heading:                       A line that ends in a colon, and starts a paragraph.
      -x, --name VALUE  text       An option; commas join several. Deeper lines go on with its text,
          choice        text       and those that are indented by ten name its values.
      other indented lines         Examples, which are kept as they are.
    Anything else is prose.

A VALUE says what it completes to: see KINDS, and a|b|c, where words in capitals are left out.
"""

import re
from dataclasses import dataclass, field

PROGRAM = "braid"
KINDS = {
    **dict.fromkeys(("FILE", "OUT", "OLD", "TRACE", "PATH"), "file"),
    "DIR": "directory",
    "PID": "pid",
    "PROFILE": "profile",
}
OPTION_LINE = re.compile(r" {2}-| {6}--")
CHOICE_LINE = re.compile(r" {10}(\w+) +(.*)")
OPTION = re.compile(r"(-\w, --[\w-]+|--[\w-]+|-\w)(?: ([A-Z\[]\S*?|\S+\|\S+?))?(,(?: |$)| +|$)")
LAUNCH = re.compile(r"(--) (COMMAND ARGS\.\.\.)( +)")
BORROWING = re.compile(r"these options of `braid (\w+)` apply: ([^.]+)\.")


@dataclass
class Option:
    names: list[str]
    value: str
    text: str = ""
    choices: dict[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return KINDS.get(re.split(r"\W", self.value)[0], "")


@dataclass
class Entry:
    """Options that share a text."""

    options: list[Option] = field(default_factory=list)
    text: str = ""
    choices: dict[str, str] = field(default_factory=dict)


@dataclass
class Heading:
    text: str


@dataclass
class Prose:
    text: str


@dataclass
class Example:
    lines: list[str]


Block = Entry | Heading | Prose | Example


@dataclass
class Command:
    name: str
    summary: str
    forms: list[str]
    blocks: list[Block]
    options: dict[str, Option] = field(default_factory=dict)  # By each name; borrowed ones too.

    @property
    def reads_files(self) -> bool:
        return any(form.split()[2].startswith("FILE") for form in self.forms if form.count(" ") > 1)

    @property
    def launches(self) -> bool:
        return any(o.names == ["--"] for _, o in listed_options(self.blocks))


def add_options(entry: Entry, line: str) -> None:
    rest, joint = line.strip(), ","
    while rest and joint.startswith(","):
        match = LAUNCH.match(rest) or OPTION.match(rest)
        if not match:
            raise ValueError(f"no option at the start of '{rest}'")
        entry.options.append(Option(match[1].split(", "), match[2] or ""))
        rest, joint = rest[match.end() :], match[3]
    entry.text = rest


def continue_entry(entry: Entry, line: str) -> None:
    if choice := CHOICE_LINE.fullmatch(line):
        entry.choices[choice[1]] = choice[2]
    elif entry.choices:
        entry.choices[list(entry.choices)[-1]] += " " + line.strip()
    else:
        entry.text = f"{entry.text} {line.strip()}".strip()


def read_paragraph(paragraph: str) -> list[Block]:
    blocks: list[Block] = []
    for line in paragraph.splitlines():
        last = blocks[-1] if blocks else None
        if OPTION_LINE.match(line):
            if not isinstance(last, Entry) or last.text:
                blocks.append(last := Entry())
            add_options(last, line)
        elif line.startswith(" ") and isinstance(last, Entry):
            continue_entry(last, line)
        elif line.startswith(" ") and isinstance(last, Example):
            last.lines.append(line[2:])
        elif line.startswith(" "):
            blocks.append(Example([line[2:]]))
        elif not last and line.endswith(":"):
            blocks.append(Heading(line[:-1]))
        elif isinstance(last, Prose):
            last.text += " " + line
        else:
            blocks.append(Prose(line))
    return blocks


def listed_options(blocks: list[Block]) -> list[tuple[str, Option]]:
    """Each with the heading that it stands under."""
    heading, found = "", []
    for block in blocks:
        if isinstance(block, Heading):
            heading = block.text
        elif isinstance(block, Entry):
            found += [(heading, option) for option in block.options]
    return found


def read_command(name: str, summary: str, text: str) -> Command:
    usage, *paragraphs = text.split("\n\n")
    forms = [line.strip() for line in usage.removeprefix("Usage:").splitlines()]
    if not all(form.startswith(PROGRAM) for form in forms):
        raise ValueError(f"the help of {name} does not start with its usage")
    command = Command(name, summary, forms, [b for p in paragraphs for b in read_paragraph(p)])
    for entry in (block for block in command.blocks if isinstance(block, Entry)):
        if not entry.text:
            raise ValueError(f"{name} {entry.options[0].names[-1]} has no text")
        for option in entry.options:
            words = option.value.split("|") if re.fullmatch(r"[\w|-]+", option.value) else []
            option.text = entry.text
            option.choices = entry.choices or {w: "" for w in words if not w.isupper()}
            command.options |= {name: option for name in option.names if name != "--"}
    return command


def borrow_options(command: Command, commands: dict[str, Command]) -> None:
    prose = " ".join(block.text for block in command.blocks if isinstance(block, Prose))
    for lender, parts in BORROWING.findall(prose):
        for part in re.split(r", (?:and )?", parts):
            listed = listed_options(commands[lender].blocks)
            lent = [option for heading, option in listed if part in (heading, *option.names)]
            if not lent:
                raise ValueError(f"{command.name} borrows '{part}', which {lender} lacks")
            command.options = {n: o for o in lent for n in o.names} | command.options


def share_choices(commands: dict[str, Command]) -> None:
    """The values of such as --format FORMAT are listed by one command only."""
    options = [option for command in commands.values() for option in command.options.values()]
    known = {(o.names[-1], o.value): o.choices for o in options if o.choices}
    for option in options:
        option.choices = known.get((option.names[-1], option.value), {})


def read(section: bytes) -> tuple[Command, list[Command]]:
    """The program's own help, and its commands by name."""
    texts = [text for text in section.decode().split("\0") if text]  # The linker pads with NULs.
    entries = sorted(zip(texts[::3], texts[1::3], texts[2::3], strict=True))
    commands = {entry[0]: read_command(*entry) for entry in entries}
    for command in commands.values():
        borrow_options(command, commands)
    share_choices(commands)
    return commands.pop(PROGRAM), list(commands.values())
