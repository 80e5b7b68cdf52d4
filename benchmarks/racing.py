"""How contenders are timed, and how a command's peak memory is measured."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from math import isclose


@dataclass
class Race:
    """Contenders that compute one number. Each gets a warm-up, and then they take turns, so that drift hits all."""

    ours: Callable[[], float]
    peers: dict[str, Callable[[], float]]
    tolerance: float = 1e-10
    rounds: int = 3

    def run(self):
        contenders = {"distscore": self.ours, **self.peers}
        answers = {name: float(contender()) for name, contender in contenders.items()}
        if not all(isclose(answer, answers["distscore"], abs_tol=self.tolerance) for answer in answers.values()):
            raise AssertionError(f"The answers differ: {answers}")
        rounds = [{name: seconds(contender) for name, contender in contenders.items()} for _ in range(self.rounds)]
        best = {name: min(times[name] for times in rounds) for name in contenders}
        peer = min(self.peers, key=best.get)
        return f"distscore {best['distscore']:.3g} s, {peer} {best[peer]:.3g} s, {best[peer] / best['distscore']:.2f}x"


def seconds(contender):
    start = time.perf_counter()
    float(contender())
    return time.perf_counter() - start


def measured(*arguments):
    """The wall time in seconds, and the peak resident memory in MB, of a distscore command."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "distscore", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - start, usage.ru_maxrss * (1e-6 if sys.platform == "darwin" else 1.024e-3)
