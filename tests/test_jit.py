import os
import shutil
import subprocess
import sys
from pathlib import Path

from numba.core import caching

import edgewarden
from edgewarden.jit import kernel


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert kernel(lambda number: number + 1)(1) == 2


def test_an_edit_to_what_a_kernel_imports_takes_effect(tmp_path):
    package = tmp_path / "edgewarden"
    package.mkdir()
    for module in Path(edgewarden.__file__).parent.glob("*.py"):
        shutil.copy(module, package)
    (package / "step.py").write_text(
        "from edgewarden.jit import device_function\nfrom edgewarden.limit import LIMIT\n"
        "@device_function\ndef limit(): return LIMIT\n"
    )
    (package / "loop.py").write_text(
        "from edgewarden import jit, step\n@jit.kernel\ndef run(): return step.limit()\n"
    )
    script = "from edgewarden.loop import run; print(run(), sum(run.stats.cache_hits.values()))"

    def answer_and_cache_hits(limit):
        (package / "limit.py").write_text(f"LIMIT = {limit}\n")
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", script], env=environment).split()

    assert [answer_and_cache_hits(limit) for limit in (1, 1, 22)] == [
        [b"1", b"0"],
        [b"1", b"1"],
        [b"22", b"0"],
    ]
