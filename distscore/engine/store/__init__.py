"""What a job keeps at its `output`: the `results`, the `checkpoints`, and the `lease` that gives its `status`."""
