from . import elicitation as elicitation
from . import risk as risk
from . import verification as verification
from .cluster.api import cancel as cancel
from .cluster.api import status as status
from .cluster.api import submit as submit
from .core.errors import DistscoreError as DistscoreError
from .core.errors import InputError as InputError
from .core.errors import RunError as RunError
from .elicitation.score import sample_score as sample_score
from .engine.store.results import open_results as open_results
from .job import run as run
from .kernels.custom import CustomKernel as CustomKernel
from .kernels.custom import Delta as Delta
from .kernels.kernels import Energy as Energy
from .kernels.kernels import Gaussian as Gaussian
from .kernels.kernels import InverseMultiquadric as InverseMultiquadric
from .kernels.kernels import Laplace as Laplace
from .kernels.kernels import Matern as Matern
from .kernels.kernels import Polynomial as Polynomial
from .report.page import plots as plots
from .report.page import write_report as write_report
from .twosample.api import approximate_mmd2 as approximate_mmd2
from .twosample.api import cmmd as cmmd
from .twosample.api import gram_sums as gram_sums
from .twosample.api import kid as kid
from .twosample.api import median_distance as median_distance
from .twosample.api import mmd2 as mmd2
from .twosample.api import mmd_matrix as mmd_matrix
from .twosample.api import mmd_test as mmd_test
from .twosample.api import witness as witness
from .verification.api import crps as crps
from .verification.api import energy_score as energy_score
from .verification.api import kernel_score as kernel_score
from .verification.api import variogram_score as variogram_score

__version__: str
__source_digest__: str
