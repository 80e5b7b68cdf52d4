"""Monte Carlo sweeps: parameter grids, seeds, addable summaries and the stage that runs them. It knows no experiment.

An experiment supplies two things:

1. An `Experiment` (`stage`), which says how many blocks a cell has and runs one block of one cell. It draws from
   `seeds.random_stream`, and returns a state: values that are joined in block order (the default), or `moments` and
   `histograms` that add. If a block holds many replications, `spans` says which, so that adding more keeps it as it is.
2. A `SweepJob` (`job`), whose `computation` puts its keys in a `ParameterGrid` (`grid`), makes a `Sweep` stage of the
   two, and lays out the results over `grid.dims` and any dimensions of its own::

       grid = ParameterGrid({"features": self.features, "bandwidth": self.bandwidth})  # each list is a dimension
       sweep = Sweep(grid, MyExperiment(self.seed))

       def finish(known):
           return stack_cells(summary(cell, state) for cell, state in sweep.results(known))

       layout = grid.layout({"error": Field((*grid.dims, "size"))}, size=[10, 100, 1000])
       return Computation(Plan({}, [sweep], finish), layout)

Cells that share work belong in one unit: leave the parameters in which they differ out of the stage's grid, and let
`Experiment.run` return arrays with an axis for each. `grid.product(inner)` then gives the layout of the whole.
"""
