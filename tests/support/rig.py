"""Everything that one test or benchmark starts, with one way to end it."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from support.braid import Braid
from support.cgroups import Cgroups
from support.process import Processes
from support.workloads import Workloads


class Rig(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        # Short, because a socket's path is; open to all, because tests change user.
        self.scratch = Path(tempfile.mkdtemp(prefix="braid-", dir="/tmp"))
        self.scratch.chmod(0o1777)
        self.callback(shutil.rmtree, self.scratch, ignore_errors=True)
        self.processes = Processes()
        self.callback(self.processes.close)
        # Closed before the processes, which cannot die while they are frozen.
        self.cgroups = Cgroups()
        self.callback(self.cgroups.close)
        self.braid = Braid(self.processes, self.scratch)
        self.workloads = Workloads(self.processes, self.scratch)
