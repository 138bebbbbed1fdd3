"""scripts/layers finds each fault that it is for."""

import pytest

from support import paths

pytestmark = pytest.mark.mostly_waits

CALLS = "void {0}(void); void {1}(void) {{ {0}(); }}"


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"record/a.h": '#include "collector/source/b.h"'}, "may not know collector/source"),
        ({"analysis/sched/a.h": '#include "collector/analysis/gc/b.h"'}, "may not know"),
        ({"analysis/heap/a.h": '#include "collector/analysis/gc/b.h"'}, "may not know"),
        ({"analysis/heap/a.h": "#include <collector/analysis/gc/b.h>"}, "may not know"),
        ({"analysis/heap/a.h": '#include "../gc/b.h"'}, "from the top"),
        ({"unwind/a.h": '#include "collector/unwind/arch/x86_64/b.h"'}, "one architecture"),
        ({"new/a.h": ""}, "is in no layer"),
        ({f"cli/{number}.h": "" for number in range(31)}, "has 31 files"),
        ({"cli/a.c": CALLS.format("b", "a"), "cli/b.c": CALLS.format("a", "b")}, "in a circle"),
        ({"analysis/gc/a.h": '#include "collector/analysis/sched/b.h"'}, None),
    ],
)
def test_a_tree_is_judged(processes, scratch, files, complaint):
    for name, text in ({"base/base.c": "int base;"} | files).items():
        (scratch / "collector" / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / "collector" / name).write_text(text)
    processes.run("cc", "-c", *scratch.rglob("*.c"), cwd=scratch)
    command = [paths.ROOT / "scripts/layers", *scratch.glob("*.o")]
    result = processes.run(*command, cwd=scratch, code=1 if complaint else 0)
    assert complaint in result.stdout if complaint else not result.stdout
