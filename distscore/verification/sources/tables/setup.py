"""What every stage of one pass over the tables knows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from distscore.core.coded import Coded, distinct_rows
from distscore.core.errors import InputError, listed
from distscore.core.rows import Rows
from distscore.engine.plan import StageResults
from distscore.labels.cases import CaseLabels, LabelSchema
from distscore.verification.climate_means import ClimateLookup
from distscore.verification.grouping import CaseGrouping, split_vectors_error
from distscore.verification.scorer import Scorer
from distscore.verification.sources.tables.observations import SURVEY, ObservationLookup
from distscore.verification.sources.tables.rows import MODEL


@dataclass(frozen=True, eq=False)
class TableSetup:
    schema: LabelSchema  # with the features that the job names
    scorer: Scorer
    grouping: CaseGrouping
    observations: ObservationLookup | None  # None where they are a column of the forecasts' table
    climate: ClimateLookup | None
    has_survey: bool
    may_have_rivals: bool  # whether there can be several models

    @property
    def needs(self) -> tuple[str, ...]:
        names = [self.observations.stage] if self.observations else []
        if self.has_survey:
            names.append(SURVEY)
        if self.climate:
            names.append(self.climate.stage)
        return tuple(names)

    def features(self, known: StageResults) -> list[str]:
        """With those that follow from the named ones, as a place's name does from its code."""
        if not self.schema.features or "followers" not in known.get(SURVEY, {}):
            return list(self.schema.features)
        followers = known[SURVEY]["followers"].tolist()
        if any(name in followers for selectors in self.grouping.regions.values() for name in selectors):
            raise split_vectors_error()
        return [*self.schema.features, *followers]

    def leading_keys(self, known: StageResults) -> list[str]:
        """Those by which cases are put in order. They settle the observation, so the others must follow from them."""
        features = self.features(known)
        deciding = self.observations.deciding if self.observations else self.schema.dims
        return [name for name in self.schema.dims if name in deciding and name not in features]

    def case_keys(self, known: StageResults) -> list[str]:
        leading, features = self.leading_keys(known), self.features(known)
        return [*leading, *(name for name in self.schema.dims if name not in leading and name not in features)]

    def ensemble_keys(self, known: StageResults) -> list[str]:
        return [*self.case_keys(known), MODEL]

    def labels(self, keys: Mapping[str, Coded], known: StageResults) -> CaseLabels:
        count = len(next(iter(keys.values())).codes)
        return CaseLabels(replace(self.schema, features=tuple(self.features(known))), (count,), keys)

    def require_no_stray(self, rows: Rows) -> None:
        """A column may be absent from the observations if it follows from the others, or the means keep it apart."""
        if self.observations is None:
            return
        deciding = [name for name in self.schema.dims if name in self.observations.deciding]
        if others := [name for name in self.schema.dims if name not in deciding]:
            places, _ = distinct_rows([rows.keys[name] for name in deciding])
            for name in others:
                if not rows.keys[name].follows(places):
                    raise InputError(
                        f"The forecasts differ by {name!r}, which {self.observations.location} lacks: it has "
                        f"{listed(self.observations.columns)}. Rename its column, or score each against the same "
                        "values with --by."
                    )
