"""generate.py SECTION VERSION DIRECTORY: writes the man pages and the completions.

SECTION is a file with the bytes of the program's section braid_help.
"""

import sys
from pathlib import Path

import completions
import help_text
import man_page


def main(section: str, version: str, directory: str) -> None:
    try:
        program, commands = help_text.read(Path(section).read_bytes())
    except ValueError as error:
        sys.exit(f"manual: {error}; scripts/manual/help_text.py has the layout of a help")
    for command in (program, *commands):
        page = man_page.write(command, program, commands, version)
        Path(directory, f"{man_page.page_name(command)}.1").write_text(page)
    Path(directory, "braid.bash").write_text(completions.bash(commands))
    Path(directory, "_braid").write_text(completions.zsh(commands))


if __name__ == "__main__":
    main(*sys.argv[1:])
