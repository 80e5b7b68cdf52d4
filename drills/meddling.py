"""Lets a drill hold, slow or break units. Workers preload this module; the product knows nothing of it."""

import json
import os
import signal
import time
from pathlib import Path

from distscore.engine.rounds import Unit

FOLDER_VARIABLE = "DRILL_CONTROLS"


class Controls:
    """Two files: the drill's orders to the workers, and the workers' list of the units that they began."""

    def __init__(self, folder):
        self._orders = Path(folder, "orders.json")
        self._begun = Path(folder, "begun.jsonl")

    def order(self, *, hold_after=None, pause=0, fail=None, crash=None):
        """Replace the orders.

        Units after the first `hold_after` wait until that order is lifted, and every unit takes `pause` seconds longer.
        `fail` and `crash` each name a unit as [stage, number]: one that raises, and one that kills its worker.
        """
        draft = self._orders.with_suffix(".draft")
        draft.write_text(json.dumps({"hold_after": hold_after, "pause": pause, "fail": fail, "crash": crash}))
        draft.replace(self._orders)

    def begun(self):
        return [tuple(json.loads(line)) for line in self._begun.read_text().split("\n")[:-1]]

    def forget(self):
        self._begun.write_text("")

    def obey(self, unit):
        name = [unit.stage.name, unit.number]
        with self._begun.open("a") as file:
            file.write(json.dumps(name) + "\n")
        position = len(self.begun())
        while True:
            orders = json.loads(self._orders.read_text())
            if orders["hold_after"] is None or position <= orders["hold_after"]:
                break
            time.sleep(0.05)
        time.sleep(orders["pause"])
        if orders["crash"] == name:
            os.kill(os.getpid(), signal.SIGKILL)
        if orders["fail"] == name:
            raise FloatingPointError("this unit always fails")


def dask_setup(worker):
    controls = Controls(os.environ[FOLDER_VARIABLE])
    run = Unit.run

    def meddled_with(unit):
        controls.obey(unit)
        return run(unit)

    Unit.run = meddled_with
