"""Headless Chromium, driven over its debugging pipe. It can reach no host but "localhost"."""

import json
import os
import select
import shutil

from support.process import TIMEOUT, wait_until

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --remote-debugging-pipe --window-size=1400,900
    --allow-file-access-from-files""".split()


class Browser:
    def __init__(self, rig):
        program = shutil.which("chromium")
        assert program, "chromium is missing: run scripts/setup"
        flags = [*FLAGS, f"--user-data-dir={rig.scratch}/chromium"]
        flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost")
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        commands, self._commands = os.pipe()
        self._replies, replies = os.pipe()
        rig.callback(os.close, self._commands)
        rig.callback(os.close, self._replies)
        on_descriptors_3_and_4 = ["sh", "-c", 'exec "$@" 3<&0 4>&1 0</dev/null 1>&2', "sh"]
        self._process = rig.processes.start(
            program, *flags, wrap=on_descriptors_3_and_4, stdin=commands, stdout=replies
        )
        os.close(commands)
        os.close(replies)
        self._received = b""
        self._number = 0
        self._session = {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        self.call("Runtime.enable")

    def _receive(self) -> dict:
        while b"\0" not in self._received:
            ready = select.select([self._replies], [], [], TIMEOUT)[0]
            chunk = ready and os.read(self._replies, 1 << 20)
            assert chunk, f"no answer from {self._process.describe()}"
            self._received += chunk
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)

    def call(self, method: str, **params) -> dict:
        self._number += 1
        request = {"id": self._number, "method": method, "params": params} | self._session
        with open(self._commands, "wb", closefd=False) as pipe:
            pipe.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._number:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def evaluate(self, script: str):
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_for(self, script: str):
        return wait_until(lambda: self.evaluate(script), script)

    def open(self, url: str) -> None:
        self.call("Page.navigate", url=url)
        self.wait_for("location.href != 'about:blank' && document.readyState == 'complete'")
