"""The man pages and the completions, as installed: in man, bash and zsh, against braid itself."""

import os
import pty
import re

import pytest

from support import paths
from support.process import TIMEOUT, Output

pytestmark = [
    pytest.mark.mostly_waits,
    pytest.mark.unsanitized(reason="they are made from the ordinary build"),
]

# Each is followed by a key that inserts every match.
SHELLS = {
    "bash": (["bash", "--norc", "-i"], ". {share}/bash-completion/completions/braid", "\x1b*"),
    "zsh": (
        ["zsh", "-f", "-i"],
        "fpath+={share}/zsh/site-functions; autoload compinit; compinit -uD; bindkey -e;"
        "zle -C every complete-word _generic; bindkey ^T every;"
        "zstyle ':completion:every:*' completer _all_matches _complete;"
        "zstyle ':completion:every:*' insert true",
        "\x14",
    ),
}


@pytest.fixture(scope="module")
def share(module_rig):
    root = module_rig.scratch / "root"
    make = ["make", "--silent", "-C", paths.ROOT, "install-manual"]
    module_rig.processes.run(*make, f"DESTDIR={root}", "PREFIX=/usr", timeout=300)
    return root / "usr/share"


@pytest.fixture(scope="module")
def helps(module_rig) -> dict[str, str]:
    listing = module_rig.braid.run("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    names = [line.split()[0] for line in listing.splitlines()]
    assert {"record", "list-profiles"} < set(names)
    return {name: module_rig.braid.run(name, "--help").stdout for name in names}


@pytest.fixture(scope="module")
def profiles(module_rig) -> set[str]:
    return set(re.findall(r"^\S+", module_rig.braid.run("list-profiles").stdout, re.M))


class Shell:
    """An interactive one, on a terminal."""

    def __init__(self, rig, name: str, share):
        command, setup, self._every_key = SHELLS[name]
        self._terminal, theirs = pty.openpty()
        self._screen = Output(os.fdopen(os.dup(self._terminal), "rb"))
        rig.callback(os.close, self._terminal)
        home = rig.scratch / name
        (home / "traces").mkdir(parents=True)
        for file in ("app.nettrace", "my trace.nettrace", "traces/old.nettrace"):
            (home / file).touch()
        env = {"HOME": home, "TERM": "xterm", "PATH": f"{paths.BRAID.parent}:/usr/bin:/bin"}
        terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        rig.processes.start(*command, env=env, cwd=home, **terminal)
        os.close(theirs)
        self._words(
            f"""{setup.format(share=share)}; say() {{ printf '<%s>' "$@"; echo "=$?"; }}\n"""
        )

    def _words(self, keys: str) -> list[str]:
        """Types the keys, and has the shell print the words of the line."""
        os.write(self._terminal, f"{keys}\x01say \n".encode())
        line = self._screen.next_line(r">=0", TIMEOUT)
        assert line, self._screen.text
        return re.findall(r"<(.*?)>", line)

    def complete(self, line: str) -> str:
        return self._words(line + "\t")[-1]

    def offers(self, line: str) -> set[str]:
        return {word.rstrip("=") for word in self._words(line + self._every_key)[line.count(" ") :]}


@pytest.fixture(scope="module", params=SHELLS)
def shell(request, module_rig, share):
    return Shell(module_rig, request.param, share)


def words_of(text: str) -> set[str]:
    return set(re.findall(r"(?<!\w)--?\w[\w-]*|\w+", text))


def test_each_page_has_all_of_its_help_and_no_warning(braid, processes, share, helps):
    pages = {f"braid-{name}": text for name, text in helps.items()}
    pages["braid"] = braid.run("--help").stdout
    assert {page.stem for page in (share / "man/man1").iterdir()} == set(pages)
    env = {"MANPATH": share / "man", "MANWIDTH": 80, "LC_ALL": "C.UTF-8"}
    for name, text in pages.items():
        shown = processes.run("man", "--warnings=w", name, env=env)
        assert not shown.stderr, name
        missing = words_of(text.lower()) - words_of(shown.stdout.lower())
        assert missing <= {"usage"}, name
        for example in re.findall(r"^  (braid .*)", text, re.M):
            assert example in shown.stdout
    assert not processes.run("mandoc", "-Tlint", "-Wwarning", *share.glob("man/man1/*")).stdout


def test_the_helps_name_every_option_and_profile(helps, profiles):
    sources = "".join(file.read_text() for file in (paths.ROOT / "collector/cli").rglob("*.[ch]"))
    parsed = set(re.findall(r"\{[\s\\]*\"([a-z-]+)\", (?:'\w', )?\.(?!command)", sources))
    assert {"to", "output", "lanes"} < parsed
    assert {f"--{name}" for name in parsed} <= words_of("".join(helps.values()))
    assert profiles <= set(re.findall(r"[\w-]+", helps["record"]))


def test_commands_complete(shell, helps):
    assert shell.offers("braid ") == shell.offers("braid help ") == set(helps)
    assert shell.complete("braid --v") == "--version"


def test_the_options_offered_are_the_helps_and_braid_takes_them(braid, shell, helps):
    for command, text in helps.items():
        offered = shell.offers(f"braid {command} --")
        listed = re.findall(r"^(?:  -\w, | {6})(--.*?)(?:  | [a-z]+ |$)", text, re.M)
        assert {"--help", *re.findall(r"--[\w-]+", " ".join(listed))} <= offered, command
        for option in offered - {"--help"}:
            # One of the last two ends the run, whether the option takes a value or not.
            complaint = braid.run(command, option, "--no", "--no", code=2).stderr
            assert f"unknown option '{option}'" not in complaint
    assert "--duration" in shell.offers("braid gc --")
    assert "--recipient" not in shell.offers("braid gc --")


def test_profiles_and_formats_are_braids_own(braid, shell, profiles):
    assert shell.offers("braid record --profile ") == profiles
    complaint = braid.run("convert", "--format", "?", code=2).stderr
    formats = set(re.split(", | and ", complaint.partition("none of ")[2].strip()))
    assert shell.offers("braid convert --format ") == formats
    assert shell.offers("braid record --format ") == formats


@pytest.mark.parametrize(
    "option",
    ["record --session", "record --buffering-mode", "report --sort", "coredump --type"],
)
def test_braid_takes_the_values_that_are_offered(braid, shell, option):
    values = shell.offers(f"braid {option} ")
    assert len(values) > 1
    for value in values:
        assert "'--no'" in braid.run(*option.split(), value, "--no", code=2).stderr


@pytest.mark.parametrize(
    ("typed", "word"),
    [
        ("report ap", "app.nettrace"),
        ("report my\\ t", "my trace.nettrace"),
        ("report --json traces/", "traces/old.nettrace"),
        ("report app.nettrace --baseline ap", "app.nettrace"),
        ("report --by all", "alloc"),
        ("report --type he", "he"),
        ("report --method ap", "ap"),
        ("report --symbols ", "traces"),
        ("convert --format=sp", "--format=speedscope"),
        ("convert -o ap", "app.nettrace"),
        ("agent -c ap", "app.nettrace"),
        ("record --profile jit,sch", "jit,sched"),
        ("gc --profile +exc", "+exceptions"),
        ("record --budget o", "off"),
        ("record -- sha224", "sha224sum"),
        ("record -- cat ap", "app.nettrace"),
    ],
)
def test_values_complete(shell, typed, word):
    assert shell.complete(f"braid {typed}").rstrip("/") == word


def test_pids_complete(shell):
    assert str(os.getpid()) in shell.offers(f"braid stacks -p {str(os.getpid())[:-1]}")


def test_a_help_out_of_form_stops_the_build(processes, scratch):
    (scratch / "help").write_bytes(b"braid\0Summary\0Usage: braid\n\n      --bare\n\0")
    generate = ["/usr/bin/python3", "-B", paths.ROOT / "scripts/manual/generate.py"]
    refused = processes.run(*generate, scratch / "help", "1", scratch, code=1)
    assert "--bare has no text" in refused.stderr
