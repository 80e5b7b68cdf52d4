"""Where a job's units run: on this machine (`local`), or on a `remote` cluster through a `connection`."""
