"""One forecaster: from a belief to the report that maximises expected utility, and back.

`rules`, `utilities` and `remedies` are values. `binary` and `simplex` solve for one event and for several outcomes,
and `reports` applies them to any kind of array. `distortions` shows the harm in taking reports at face value.
"""
