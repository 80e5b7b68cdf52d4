"""Jobs that outlive the terminal.

`submit` checks a job, takes its output, writes a ticket and starts a keeper, here or through a batch queue. The keeper
runs the driver, and runs it again if it is killed. Everything else, `status` and `cancel` included, goes through the
job's store. A driver, like a command, unwinds when it gets `sigterm`.
"""
