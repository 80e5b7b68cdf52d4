"""Where a job's units run: on this machine (`local`), or on a `remote` cluster through a `connection`.

Both make `attempts` at tasks. `packing` takes a task to another process, and `inspection` checks a remote worker.
"""
