"""Runs a submitted job's driver, and runs it again if it is killed: python -m distscore.cluster.keeper TICKET

It imports nothing heavy, so that it is not the process which is killed when memory runs out.
"""

import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

_DEATHS_IN_A_ROW = 5
_SECONDS_THAT_END_A_ROW = 600


def keep(ticket: Path) -> int:
    """Returns the exit status."""
    deaths = 0
    is_stopping = False

    def forward_signal(number: int, _: Any) -> None:
        nonlocal is_stopping
        is_stopping = True
        driver.send_signal(number)

    command = [sys.executable, "-m", "distscore.cluster.detached", str(ticket), str(time.time())]
    while deaths < _DEATHS_IN_A_ROW and not is_stopping:
        driver = subprocess.Popen(command)
        started = time.monotonic()
        signal.signal(signal.SIGTERM, forward_signal)
        if driver.wait() >= 0:  # it ended by itself
            break
        print(f"The driver was killed by signal {-driver.returncode}.", file=sys.stderr, flush=True)
        if time.monotonic() - started > _SECONDS_THAT_END_A_ROW:
            deaths = 0
        deaths += 1
    return 0 if driver.returncode == 0 else 1


if __name__ == "__main__":
    sys.exit(keep(Path(sys.argv[1])))
