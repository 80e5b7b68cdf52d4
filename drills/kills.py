"""Kills drivers, workers and schedulers at random moments, from the start of a job to the clearing of its work."""

import random
import time
from collections import Counter

import distscore as ds
from drills.rig import wait_until
from drills.trial import Trial

_SECONDS_ON_THE_CLUSTER = 4  # to which its units are slowed


def random_kills(rig, kinds, kills, seed):
    """Returns how many kills hit each kind of process, and how many jobs came through them."""
    chance = random.Random(seed)
    counts = Counter()
    jobs = 0
    while counts.total() < kills:
        with Trial(rig, chance.choice(kinds)) as trial:
            if chance.random() < 0.3:
                trial.move_to_s3()
            kill_during_job = chance.choice([_on_the_cluster, _on_threads])
            counts.update(kill_during_job(trial, chance, most=min(4, kills - counts.total())))
            trial.expect_same_bits()
        jobs += 1
        print(f"  {counts.total()} kills so far, and {jobs} jobs with the same bits", flush=True)
    return counts, jobs


def _on_the_cluster(trial, chance, most):
    """Start the job, kill up to `most` of its processes, and yield the kind of each."""
    rig = trial.rig
    victims = {"driver": trial.kill_driver, "scheduler": rig.scheduler.kill}
    victims["worker"] = lambda: chance.choice(rig.workers).kill()
    rig.controls.order(pause=2 * _SECONDS_ON_THE_CLUSTER / trial.case.units)
    trial.start()
    for _ in range(most):
        _await_work(trial)
        time.sleep(chance.uniform(0, _SECONDS_ON_THE_CLUSTER / 2))
        if not trial.status.is_active:
            return
        victim = chance.choice(list(victims))
        victims[victim]()
        yield victim
        if victim == "driver" and trial.end().state == "lost":
            trial.start()


def _await_work(trial):
    def has_moved():
        trial.revive()
        return len(trial.rig.controls.begun()) > before or not trial.status.is_active

    before = len(trial.rig.controls.begun())
    wait_until(has_moved, "the job moves on")


def _on_threads(trial, chance, most):
    """These jobs are brief, so many kills fall while the driver saves, publishes or clears up."""
    trial.revive = lambda: None
    for killed in range(most + 1):
        keeper = ds.submit(trial.job, output=trial.output, scheduler="threads").pid
        if killed == most:
            return
        wait_until(lambda keeper=keeper: trial.status.pid != keeper, "the driver starts")
        time.sleep(chance.uniform(0, 3 if trial.output.startswith("s3") else 1.5))
        if not trial.kill_driver():
            return
        yield "driver"
        trial.end()
