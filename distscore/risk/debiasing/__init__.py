"""The parts of the `debias` job: reading reports, grouping them, fitting risk aversion, and the plan."""
