"""The options of pairwise judging."""

from typing import Any

from pydantic import BaseModel

from evalhouse_core.compare_options import CompareOptions
from evalhouse_core.scoring_options import ScoringOptions
from evalhouse_core.validation import StrictModel, validate_model


class PairOptions(StrictModel):
    """The options of JUDGE_PAIRS. Each is checked by the model that it is passed on to."""

    model: Any = None
    temperature: Any = None
    max_tokens: Any = None

    match_on: Any = None
    cluster_by: Any = None
    confidence: Any = None
    candidate_app: Any = None

    replace: Any = None
    use_cache: Any = None
    max_credits: Any = None
    sample: Any = None
    batch_size: Any = None
    request_id: Any = None

    def pick(self, kind: type[BaseModel]) -> dict[str, Any]:
        """The given options that are fields of another model."""
        return self.model_dump(include=set(kind.model_fields), exclude_none=True)

    @property
    def comparing(self) -> CompareOptions:
        return validate_model(CompareOptions, self.pick(CompareOptions))

    @property
    def scoring(self) -> ScoringOptions:
        return validate_model(ScoringOptions, self.pick(ScoringOptions))
