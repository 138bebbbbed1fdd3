"""The agent's image for arm64, as the cross build makes it."""

import json
import tarfile

import pytest

from support import guest, paths

START_THE_AGENT = """
cd {share}; mkdir /tmp/image; busybox tar -xOf image.tar layer.tar | busybox tar -xC /tmp/image
for part in dev proc sys; do mkdir /tmp/image/$part; mount --rbind /$part /tmp/image/$part; done
printf '%s\\n' 'targets: {{all: true}}' 'http: {{}}' 'output: {{directory: /tmp/out}}' \\
    >/tmp/image/tmp/agent.yaml
chroot /tmp/image /usr/bin/braid agent --config /tmp/agent.yaml &
until busybox wget -qO metrics http://127.0.0.1:52323/metrics; do kill -0 $!; sleep 1; done
kill -INT $!; wait $!
"""


@pytest.mark.on_host
def test_the_image_is_for_arm64_and_its_agent_serves(processes):
    image = paths.ARM64_BRAID.with_name("braid-image.tar")
    with tarfile.open(image) as archive:
        assert json.load(archive.extractfile("config.json"))["architecture"] == "arm64"
    with guest.share() as share:
        (share / "image.tar").write_bytes(image.read_bytes())
        command = guest.command(share, *guest.ARM64)
        processes.run(*command, "bash", "-emc", START_THE_AGENT.format(share=share), timeout=600)
        assert "braid_" in (share / "metrics").read_text()
