"""The agent among twenty targets that misbehave at random. `make soak` runs it for longer."""

import os

import pytest

from soak.agent import MIB, TroubledAgent, rules
from soak.artifacts import Inspector
from soak.chaos import Chaos
from soak.targets import Ledger, Limits, Target

SEED = int(os.environ.get("BRAID_SOAK_SEED", 1))
SECONDS = float(os.environ.get("BRAID_SOAK_SECONDS", 60))
TARGETS, LEDGERS = 20, 4


def test_nobody_is_harmed_and_nothing_goes_missing_in_silence(rig):
    chaos, limits = Chaos(SEED, SECONDS), Limits(rig)
    troubled = TroubledAgent(rig, limits.group, chaos)
    inspector = Inspector(rig, troubled.agent.output, chaos)
    for index in range(TARGETS):
        arguments = (rig, limits, chaos, index)
        target = Ledger(*arguments, troubled) if index < LEDGERS else Target(*arguments)
        chaos.start(f"target {index}", target.act)
    chaos.start("agent", troubled.act)
    chaos.start("inspector", inspector.act)
    chaos.join()

    print(f"\nseed {SEED}, {SECONDS:.0f} s; the agent took {troubled.peak_memory // MIB} MiB")
    print("\n".join(f"{count:>10}  {what}" for what, count in sorted(chaos.counts.items())))
    if chaos.failures:
        pytest.fail("\n".join([*chaos.failures, troubled.agent.process.describe()]), pytrace=False)
    troubled.check()
    troubled.agent.stop()
    inspector.inspect_all()
    expected = [f"rules: {rule['name']}" for rule in rules(0)]
    expected += ["agent: stall", "agent: reload", "agent: kill", "audits: events produced"]
    assert [what for what in expected if not chaos.counts[what]] == []
