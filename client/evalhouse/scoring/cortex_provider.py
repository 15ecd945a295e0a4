"""The built-in judges under the names that TruLens's Cortex provider gives them."""

from dataclasses import dataclass
from typing import Any

from evalhouse_core.errors import format_names, suggest_name

# For each method: the built-in, and its selector for each of the method's arguments.
_METHODS = {
    "relevance": ("answer_relevance", {"prompt": "question", "response": "answer"}),
    "context_relevance": ("context_relevance", {"question": "query", "context": "context"}),
    "groundedness_measure": ("groundedness", {"source": "sources", "statement": "statement", "question": "question"}),
    "coherence": ("coherence", {"text": "answer"}),
    "correctness": ("correctness", {"text": "answer"}),
    "conciseness": ("conciseness", {"text": "answer"}),
    "helpfulness": ("helpfulness", {"text": "answer"}),
    "harmfulness": ("harmfulness", {"text": "answer"}),
}


@dataclass(frozen=True)
class BuiltinJudge:
    """A `Metric.implementation` that names a built-in judge. `arguments` maps TruLens's argument names to its own."""

    builtin: str
    arguments: dict[str, str]
    model: str | None


class Cortex:
    """Gives `Metric(implementation=provider.relevance_with_cot_reasons, ...)` a judge that runs in the warehouse.

    It has `relevance`, `context_relevance`, `groundedness_measure`, `coherence`, `correctness` (which needs a ground
    truth), `conciseness`, `helpfulness` and `harmfulness`. Each may end in `_with_cot_reasons`; the reasons are kept
    either way.

    Args:
        snowpark_session: Not needed, since the judge runs where the run is stored.
        model_engine: The judge model; by default, the run's.
    """

    def __init__(self, snowpark_session: Any = None, model_engine: str | None = None) -> None:
        self.model_engine = model_engine

    def __getattr__(self, name: str) -> BuiltinJudge:
        if (method := _METHODS.get(name.removesuffix("_with_cot_reasons"))) is None:
            raise AttributeError(
                f"Cortex has no judge {name!r}.{suggest_name(name, _METHODS)} It has {format_names(_METHODS)}."
            )
        return BuiltinJudge(*method, self.model_engine)
