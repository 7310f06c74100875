"""The script that a launcher runs for each rank: `python -P boot.py`, with the team's ticket in the environment.

`python -P boot.py probe DEVICE` prints what the rank was given instead.
"""

import sys
from pathlib import Path

if __name__ == "__main__":
    # The controller may have found these packages in a way that a new interpreter does not repeat.
    root = str(Path(__file__).absolute().parents[2])
    if root not in sys.path:
        sys.path.insert(0, root)
    if sys.argv[1:2] == ["probe"]:
        from runners.launch.probe import print_report

        print_report(sys.argv[2])
    else:
        from runners.worker.supervisor import supervise

        supervise()
