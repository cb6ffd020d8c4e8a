import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_has_the_models_templates_and_page(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = set(wheel.namelist())
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file())
    needed = {p.relative_to(ROOT / "src").as_posix() for p in files if "__pycache__" not in p.parts}
    assert "edgewarden/detectors/drone/default.ewm" in needed
    assert needed <= packed
