from . import elicitation as elicitation
from .elicitation.score import sample_score as sample_score
from .engine.results import open_results as open_results
from .errors import DistscoreError as DistscoreError
from .errors import InputError as InputError
from .errors import RunError as RunError
from .job import run as run
from .kernels.kernels import Energy as Energy
from .kernels.kernels import Gaussian as Gaussian
from .kernels.kernels import InverseMultiquadric as InverseMultiquadric
from .kernels.kernels import Laplace as Laplace
from .kernels.kernels import Matern as Matern
from .kernels.kernels import Polynomial as Polynomial
from .twosample.api import gram_sums as gram_sums
from .twosample.api import median_distance as median_distance
from .twosample.api import mmd2 as mmd2

__version__: str
