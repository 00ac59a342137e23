"""The full fault run: `python -m tests.faults EXPORT_DIRECTORY [--seed N]`."""

import argparse
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.faults.checks import CHECKS
from tests.faults.histories import generate_histories, sample_real_histories
from tests.faults.run import FULL_CONFIG, SHORT_CONFIG, run_faults

_MAX_VIOLATIONS_SHOWN = 10


def main():
    """Run the fault scenario, print its counts and check results, and exit with status 1 if a check fails."""
    parser = argparse.ArgumentParser(prog="python -m tests.faults")
    parser.add_argument("exports", type=Path, nargs="?", help="a directory of JSON exports; omit for the short run")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    config = FULL_CONFIG if arguments.exports else SHORT_CONFIG
    load_histories = (
        partial(sample_real_histories, export_directory=arguments.exports) if arguments.exports else generate_histories
    )
    # Not TMPDIR, which may be too long for Postgres's socket.
    work_directory = Path(tempfile.mkdtemp(prefix="faults-", dir="/tmp"))
    print(f"The logs and the database are in {work_directory}, and stay there if a check fails.")
    result = run_faults(config, arguments.seed, load_histories, work_directory, partial(print, flush=True))
    for name, count in (result.counts | {name: len(rows) for name, rows in result.derived_rows.items()}).items():
        print(f"{count:8} {name}")
    violations_by_check = {check.__name__.replace("_", " "): list(check(result)) for check in CHECKS}
    for name, violations in violations_by_check.items():
        print(f"FAILED {len(violations)} times:" if violations else "Passed:", name)
        for violation in violations[:_MAX_VIOLATIONS_SHOWN]:
            print(f"    {violation:.300}")
    if any(violations_by_check.values()):
        sys.exit(1)
    shutil.rmtree(work_directory)


main()
