from .api import brier_score as brier_score
from .api import crps as crps
from .api import energy_score as energy_score
from .api import kernel_score as kernel_score
from .api import variogram_score as variogram_score
from .calibration import diagnose as diagnose
from .statistics import bootstrap_interval as bootstrap_interval
from .statistics import diebold_mariano as diebold_mariano
