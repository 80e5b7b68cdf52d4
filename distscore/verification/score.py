"""What a score must say about itself. Each lives in a module of `scores`, and everything else follows from that."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

from distscore.core.arrays import Array
from distscore.forecasts.ensembles import Ensembles
from distscore.forecasts.form import Census, Form

if TYPE_CHECKING:
    from distscore.verification.distances import Distances


@dataclass(frozen=True)
class ScoreOutput:
    """A variable of the result: a weighted mean over cases, or a function of such means."""

    long_name: str
    title: str | None = None  # in reports, which plot the outputs that have one
    orientation: Literal["lower is better", "higher is better"] | None = None
    in_input_units: bool = False
    has_interval: bool = False  # and is stored for each case on request; it must be a plain mean
    is_compared: bool = False  # whether models are ranked and tested on it; it must be a loss with an interval
    fair_version: str | None = None  # the output that stands in for it where ensembles differ in size
    is_detail: bool = False  # stored, but printed only on request
    pooling: Literal["rms", "none"] | None = None  # how `query --mean` averages it, if not as a mean
    weighted_as: str | None = None  # the statistic whose weight and count it has, if it is not one itself
    part_of: str | None = None  # the output whose weight it shares
    is_rank_histogram: bool = False  # of the spans from the statistic NAME_from to NAME_to, which lie within 0 and 1


def loss(long_name: str, title: str | None = None, *, in_input_units: bool = False) -> ScoreOutput:
    """The usual output: a mean that is zero or above, on which models are compared."""
    return ScoreOutput(
        long_name, title or long_name, "lower is better", in_input_units, has_interval=True, is_compared=True
    )


class JobKey(NamedTuple):
    """A parameter of a score. It becomes a key of the job, and an option of the command."""

    annotation: Any
    default: Any
    help: str
    option: str | None = None  # its name on the command line, if that differs


class Share(NamedTuple):
    """One of several tasks among which the work on a large case is dealt. Their values add up."""

    number: int = 0
    of: int = 1


class Evaluation(NamedTuple):
    values: Mapping[str, Array]  # of each statistic, as (case,) or (label, case); NaN where a case has none
    census: Census | None = None  # if the score learnt it on the way


class Score(ABC):
    """A score gives some *statistics* for each case. Their means become its *outputs*, which by default they are."""

    outputs: ClassVar[Mapping[str, ScoreOutput]]
    forms: ClassVar[tuple[type[Form], ...]] = (Ensembles,)
    job_keys: ClassVar[Mapping[str, JobKey]] = {}
    required_keys: ClassVar[tuple[str, ...]] = ()  # the job's keys that go with this score alone, and have no default
    takes_vectors: ClassVar[bool] = False
    is_weighted: ClassVar[bool] = False  # whether the weights of thresholds and outcomes apply to it

    @classmethod
    def from_job(cls, job: Any) -> Self:
        return cls(**{key: getattr(job, key) for key in cls.job_keys})

    @abstractmethod
    def values(self, cases: Any) -> Mapping[str, Array]:
        """Each statistic of a batch of one of the `forms`."""

    def evaluate(self, cases: Any, share: Share) -> Evaluation:
        return Evaluation(self.values(cases))

    @property
    def wanted_outputs(self) -> Mapping[str, ScoreOutput]:
        return self.outputs

    @property
    def statistics(self) -> Sequence[str]:
        return list(self.wanted_outputs)

    def finish(self, means: Mapping[str, Array]) -> Mapping[str, Array]:
        """The outputs, from the means of the statistics."""
        return means

    @property
    def labels(self) -> dict[str, tuple[float, ...]]:
        """The dimension along which each statistic has several values, if there is one."""
        return {}

    def attrs(self, output: str) -> dict[str, Any]:
        """What the result says of an output."""
        about = self.outputs[output]
        attrs = {"long_name": about.long_name, "orientation": about.orientation, "pooling": about.pooling}
        return {key: value for key, value in attrs.items() if value is not None}

    def warning(self, means: Mapping[str, float], model: str) -> str | None:
        """A note on a model's means over all its cases, if they suggest a mistake in the input."""
        return None

    def seconds(self, members: int, features: int) -> float:
        """A rough cost of one case, for sizing tasks."""
        return 1e-9 * (5 + members)

    def can_share(self, members: int, features: int) -> bool:
        """Whether `evaluate` can do a share of a case."""
        return False

    def can_take_slabs(self, members: int) -> bool:
        """Whether it needs only the distances between members, so that a vector can be read in slabs."""
        return False

    def evaluate_distances(self, distances: "Distances") -> Evaluation:
        raise NotImplementedError
