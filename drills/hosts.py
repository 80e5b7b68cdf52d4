"""Three hosts made of network namespaces, on which the recipe for several hosts runs, and is cut apart."""

import os
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

from drills.ports import require_private
from drills.rig import DISTSCORE, Service, wait_until

_SCHEDULER = "10.77.0.1"
_SPOKES = {"workers": "10.77.1", "driver": "10.77.2"}  # each joined to the scheduler's host by a cable of its own
_SECONDS_APART = 25  # long enough for every connection across the cut to time out


class Host:
    def __init__(self, stack):
        """A process that only sleeps holds the namespace, which ends with it."""
        holder = stack.enter_context(subprocess.Popen(["unshare", "--net", "sleep", "infinity"]))
        stack.callback(holder.kill)
        wait_until(lambda: psutil.Process(holder.pid).name() == "sleep", "the namespace is there")
        self.pid = holder.pid
        self.prefix = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]  # runs a command on this host
        self.ip("link set lo up")

    def ip(self, command):
        subprocess.run([*self.prefix, "ip", *command.split()], check=True)

    def processes(self):
        def network_of(pid):
            with suppress(OSError):
                return os.readlink(f"/proc/{pid}/ns/net")

        return [process for process in psutil.process_iter() if network_of(process.pid) == network_of(self.pid)]


@contextmanager
def three_hosts(trial):
    """Makes the trial use a cluster that `distscore cluster` starts on them."""
    with ExitStack() as stack:
        hosts = {name: Host(stack) for name in ("scheduler", *_SPOKES)}
        hub = hosts["scheduler"]
        hub.ip(f"address add {_SCHEDULER}/32 dev lo")
        for name, network in _SPOKES.items():
            hub.ip(f"link add {name} type veth peer name cable netns {hosts[name].pid}")
            for host, device, number in [(hub, name, 1), (hosts[name], "cable", 2)]:
                host.ip(f"address add {network}.{number}/24 dev {device}")
                host.ip(f"link set {device} up")
            hosts[name].ip(f"route add default via {network}.1")
        trial.profile = trial.rig.standing_profile(f"{_SCHEDULER}:8786", workers=2)
        trial.is_detached = True
        services = [
            Service([*hosts[name].prefix, *DISTSCORE, "cluster", role, trial.profile], trial.folder / f"{role}.log")
            for name, role in [("scheduler", "scheduler"), ("workers", "worker")]
        ]
        for service in services:
            stack.callback(service.kill)

        def revive():
            for service in services:
                service.revive()

        trial.revive = revive
        trial.hold_half_way(lambda: trial.start_by_command(*hosts["driver"].prefix))
        yield hosts


def several_hosts(trial):
    with three_hosts(trial) as hosts:
        wait_until(lambda: trial.status.workers == 2, "both workers are there")
        ports = {name: require_private(host.processes(), host.prefix) for name, host in hosts.items()}
        assert [len(found) for found in ports.values()] == [1, 4, 0], ports  # each worker has a nanny
        trial.release()
        trial.expect_same_bits()


def network_partition(trial):
    """The workers and the driver both lose the scheduler, while units finish on the far side."""
    with three_hosts(trial) as hosts:
        for name in _SPOKES:
            hosts["scheduler"].ip(f"link set {name} down")
        trial.release()
        time.sleep(_SECONDS_APART)
        assert trial.status.driver_alive, trial.status
        assert "the scheduler" in (trial.status.waiting_for or ""), trial.status
        for name in _SPOKES:
            hosts["scheduler"].ip(f"link set {name} up")
        trial.expect_same_bits()
