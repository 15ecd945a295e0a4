"""A metric as Python callers define it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from evalhouse.scoring.cortex_provider import BuiltinJudge
from evalhouse.scoring.fingerprints import fingerprint
from evalhouse.scoring.selector import Selector
from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_udfs.metrics.selectors import SPELLINGS
from evalhouse_udfs.metrics.specs import parse_metric

_COMMON = ("name", "higher_is_better", "min_score", "max_score", "partition_type", "span_type", "span_name")
_RUBRIC = ("criteria", "additional_instructions", "examples", "min_score_val", "max_score_val", "temperature")
_IN_WAREHOUSE = ("categories", "prompt", "model", "max_tokens", "function", "parameters")


@dataclass
class Metric:
    """A Python callable, a judge, a UDF or an adapted built-in, under a name. An invalid one raises at once.

        Metric(name="words", implementation=lambda text: len(text.split()), higher_is_better=False)
        Metric(name="polite", criteria="The answer is courteous.")
        Metric(name="p_at_3", implementation="precision_at_k", parameters={"k": 3})

    Attributes:
        implementation: A plain or async callable, which runs in this process and returns a number, or a number and
            its reasons; a method of `Cortex`; or the name of a built-in. A judge or a UDF needs none.
        selectors: What each argument reads. A callable's arguments that are named like fields need none, and a lone
            argument reads the output. A judge reads the input and the output by default.
        higher_is_better: The direction, which a gate needs. Judges and built-ins have their own.
        min_score, max_score: The range. A score outside it has failed.
        partition_type: What is scored: "trace" (a record), "span" or "session".
        span_type, span_name: Which spans a span metric scores.
        criteria, additional_instructions, examples, min_score_val, max_score_val, temperature: A judge's rubric.
            A callable that has arguments of these names is given them.
        categories: Names for a judge to answer with, in place of numbers: a list from the lowest to the highest, or
            each name with its score from 0 to 1.
        prompt: A judge's own wording, with `{name}` for each selector.
        model, max_tokens: A judge's model, if it is not the run's, and the limit on its reply.
        function: The name of a UDF, which is given the selectors' values in order.
        parameters: A built-in's parameters, such as `k`.
        agg: Combines a callable's scores for the parts of a record; the mean by default.
        version: Identifies what a callable's source does not show, such as a model behind an API. Change it with that.
    """

    implementation: Callable[..., Any] | BuiltinJudge | str | None = None
    _: KW_ONLY
    name: str | None = None
    selectors: Mapping[str, Selector | str] | None = None
    higher_is_better: bool | None = None
    min_score: float | None = None
    max_score: float | None = None
    partition_type: str | None = None
    span_type: str | None = None
    span_name: str | None = None
    criteria: str | None = None
    additional_instructions: str | None = None
    examples: Sequence[tuple[Mapping[str, Any], int | str]] | None = None
    min_score_val: int | None = None
    max_score_val: int | None = None
    categories: Sequence[str] | Mapping[str, float] | None = None
    temperature: float | None = None
    prompt: str | None = None
    model: str | None = None
    max_tokens: int | None = None
    function: str | None = None
    parameters: Mapping[str, Any] | None = None
    agg: Callable[[list[float]], Any] | None = None
    version: str | None = None

    def __post_init__(self) -> None:
        if self.name is None and callable(self.implementation):
            name = getattr(self.implementation, "__name__", "")
            self.name = name if name.isidentifier() else None
        self.name = parse_metric(self.spec(), "client").name

    def spec(self) -> dict[str, Any]:
        """The definition as SQL callers write it. A callable is read anew each time, since its values can change."""
        if callable(self.implementation):
            return self._pick_fields(_COMMON) | self._build_callable_spec(self.implementation)
        if misplaced := self._pick_fields(("agg", "version")):
            raise InvalidArgumentError(f"Metric {self.name!r}: only a Python callable takes {format_names(misplaced)}.")
        spec = self._pick_fields(_COMMON + _RUBRIC + _IN_WAREHOUSE)
        if self.selectors is not None:
            selectors = _to_selector_specs(self.selectors)
            spec |= {"arguments": list(selectors.values())} if self.function else {"selectors": selectors}
        if isinstance(self.implementation, BuiltinJudge):
            return _adapt_to_builtin(spec, self.implementation)
        return spec if self.implementation is None else spec | {"builtin": self.implementation}

    @property
    def rubric(self) -> dict[str, Any]:
        """The keyword arguments that a callable is given beside its selectors' values."""
        return self._pick_fields(_RUBRIC)

    def _pick_fields(self, names: Sequence[str]) -> dict[str, Any]:
        """Those of the named fields that were set."""
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _build_callable_spec(self, function: Callable[..., Any]) -> dict[str, Any]:
        if misplaced := self._pick_fields(_IN_WAREHOUSE):
            raise InvalidArgumentError(
                f"Metric {self.name!r}: a Python callable does not take {format_names(misplaced)}."
            )
        selectors = _to_selector_specs(_infer_selectors(function) if self.selectors is None else self.selectors)
        try:
            inspect.signature(function).bind(**dict.fromkeys(selectors), **self.rubric)
        except (TypeError, ValueError) as error:
            arguments = format_names([*selectors, *self.rubric])
            raise InvalidArgumentError(f"Metric {self.name!r} cannot be called with {arguments}: {error}.") from None
        found = fingerprint(function, self.rubric, self.agg, self.version)
        spec: dict[str, Any] = {"kind": "client", "selectors": selectors, "source": found.digest}
        spec["identified"] = found.complete or self.version is not None
        if "trulens" in found.libraries and self.min_score is None:
            spec["min_score"] = 0.0  # TruLens gives -1 for a reply that it could not read.
        return spec


def _to_selector_specs(selectors: Mapping[str, Selector | str]) -> dict[str, Any]:
    if not isinstance(selectors, Mapping) or not all(
        isinstance(it, Selector | str | dict) for it in selectors.values()
    ):
        raise InvalidArgumentError(f"selectors must map argument names to evalhouse.Selector, not {selectors!r:.200}.")
    return {name: it.spec() if isinstance(it, Selector) else it for name, it in selectors.items()}


def _infer_selectors(function: Callable[..., Any]) -> dict[str, str]:
    parameters = inspect.signature(function).parameters.values()
    needed = [
        it.name for it in parameters if it.default is it.empty and it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)
    ]
    if len(needed) == 1 and needed[0] not in SPELLINGS:
        return {needed[0]: "output"}
    return {name: name for name in needed if name in SPELLINGS}


def _adapt_to_builtin(spec: dict[str, Any], judge: BuiltinJudge) -> dict[str, Any]:
    """Turn the spec of a `Cortex` method into one of its built-in judge, whose arguments have other names."""

    def rename(values: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := values.keys() - judge.arguments.keys():
            raise InvalidArgumentError(
                f"This judge takes {format_names(judge.arguments)}, not {format_names(sorted(unknown))}."
            )
        return {judge.arguments[name]: value for name, value in values.items()}

    selectors = rename(spec.get("selectors", {}))
    if "statement" in selectors:  # Groundedness is judged sentence by sentence, against all the sources at once.
        statement = selectors["statement"]
        selectors["statement"] = ({"field": statement} if isinstance(statement, str) else statement) | {"each": True}
    examples = [(rename(arguments), score) for arguments, score in spec.get("examples", [])]
    return {"model": judge.model} | spec | {"builtin": judge.builtin, "selectors": selectors, "examples": examples}
