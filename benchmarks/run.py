"""Run every timing benchmark, or those named, one after the other, and print Markdown tables.

The scripts that end in `_accuracy` or `_soak` take longer, and run only when named.
"""

import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
NOT_TIMINGS = ("run", "harness", "_accuracy", "_soak")


def run(script: Path) -> bool:
    """Whether the script finished. A missed target is shown, and is not a failure."""
    print(f"\n### {script.stem}\n\n| Work | Target | Measured |\n| --- | --- | --- |", flush=True)
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            if not line.startswith('{"work"'):
                sys.stderr.write(line)
                continue
            row = json.loads(line)
            missed = " (**missed**)" if row["met"] is False else ""
            print(f"| {row['work']} | {row['target']} | {row['measured']}{missed} |", flush=True)
    return process.returncode == 0


def main() -> None:
    named = [HERE / f"{name}.py" for name in sys.argv[1:]]
    timings = [path for path in sorted(HERE.glob("*.py")) if not path.stem.endswith(NOT_TIMINGS)]
    if failed := [script.stem for script in named or timings if not run(script)]:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
