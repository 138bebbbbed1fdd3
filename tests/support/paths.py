"""Where the checkout, the cache, the runtimes and the built test programs are."""

import functools
import os
import platform
import subprocess
from pathlib import Path

from support import bridge

ROOT = Path(__file__).resolve().parents[2]
BRAID = Path(os.environ.get("BRAID", ROOT / "build/braid")).resolve()
PUBLIC_TRACES = Path(os.environ.get("BRAID_PUBLIC_TRACES", ROOT.parent / "shared/traces"))
IN_GUEST = "BRAID_GUEST" in os.environ
IN_ARM64_GUEST = IN_GUEST and platform.machine() == "aarch64"
ARM64_BRAID = Path(os.environ.get("BRAID_ARM64", ROOT / "build/aarch64/braid")).resolve()
RUNTIMES = (8, 10) if IN_ARM64_GUEST else (6, 8, 9, 10)
RUNTIMES += (7,) if "BRAID_EVERY_CASE" in os.environ and not IN_ARM64_GUEST else ()


@functools.cache
def cache() -> Path:
    script = '. "$0"; echo -n "$cache"'
    common = ROOT / "scripts/lib/common.sh"
    return Path(subprocess.check_output(["bash", "-c", script, common], text=True))


def _installed(path: Path) -> Path:
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: run scripts/setup")
    return path


def dotnet(runtime: int = 10) -> Path:
    """The `dotnet` program of one major version."""
    if IN_ARM64_GUEST:
        return artifact("arm64-dotnet") / f"dotnet{runtime}/dotnet"
    return _installed(cache() / f"dotnet{runtime}/lib/dotnet/dotnet")


def tool(name: str) -> list:
    """The command of a .NET tool: dotnet-trace, dotnet-gcdump and so on."""
    return ["env", f"DOTNET_ROOT={dotnet().parent}", _installed(cache() / "tools" / name)]


def garnet(runtime: int) -> list:
    """The command of Garnet's server, on .NET 8 or 10."""
    if runtime == 10:
        return tool("garnet-server")
    program = _installed(cache() / "garnet8/garnet-server")
    return ["env", f"DOTNET_ROOT={dotnet(runtime).parent}", program]


@functools.cache
def artifact(name: str) -> Path:
    """The directory of one of scripts/artifact's programs, built if need be."""
    if name in ("native", "store") and platform.machine() == "aarch64":
        name = f"arm64-{name}"
    if bridge.connected():
        return Path(bridge.call("artifact", name))
    return Path(subprocess.check_output([ROOT / "scripts/artifact", name], text=True).strip())


def native(name: str) -> Path:
    """The program built from tests/workloads/native/NAME.c."""
    return _installed(artifact("native") / name)
