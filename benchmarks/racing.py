"""How contenders are timed, and how a command's peak memory is measured."""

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


# A child's peak starts at its parent's size, so the command is started by a process that is small.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measured(*arguments):
    """The wall time in seconds, and the peak resident memory in MB, of a distscore command."""
    return measured_python("-m", "distscore", *arguments)


def measured_python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    elapsed, peak = map(float, subprocess.check_output([sys.executable, "-c", _LAUNCHER, *command]).split())
    return elapsed, peak * (1e-6 if sys.platform == "darwin" else 1.024e-3)
