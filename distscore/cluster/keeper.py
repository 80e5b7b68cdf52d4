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
    deaths = 0

    def pass_on(number: int, _: Any) -> None:
        nonlocal deaths
        deaths = sys.maxsize
        driver.send_signal(number)

    command = [sys.executable, "-m", "distscore.cluster.detached", str(ticket), str(time.time())]
    while deaths < _DEATHS_IN_A_ROW:
        driver, started = subprocess.Popen(command), time.monotonic()
        signal.signal(signal.SIGTERM, pass_on)
        if driver.wait() >= 0:
            break
        print(f"The driver was killed by signal {-driver.returncode}.", file=sys.stderr, flush=True)
        is_new_row = deaths < _DEATHS_IN_A_ROW and time.monotonic() - started > _SECONDS_THAT_END_A_ROW
        deaths = 1 if is_new_row else deaths + 1
    return int(driver.returncode != 0)


if __name__ == "__main__":
    sys.exit(keep(Path(sys.argv[1])))
