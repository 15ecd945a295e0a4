"""A mapping names the attributes that hold the input and the output. It is stored with the spans that it reads."""

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import Field, field_validator
from snowflake.snowpark import DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.errors import ConflictError, InvalidArgumentError, InvalidDataError, format_names, suggest_name
from evalhouse_core.validation import StrictModel
from evalhouse_procedures.ingestion.spans.import_report import sample_attributes
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.span_rows import SPAN_KEY, attribute, pack_span
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.spans.conventions import MAPPING


class SpanMapping(StrictModel):
    """Where the input and the output are: each is `attribute`, or `attribute:path` with a JMESPath into its JSON."""

    input: str | None = Field(default=None, min_length=1)
    output: str | None = Field(default=None, min_length=1)

    @field_validator("input", "output")
    @classmethod
    def _check_path(cls, source: str | None) -> str | None:
        if path := (source or "").partition(":")[2]:
            try:
                jmespath.compile(path)
            except JMESPathError as error:
                raise InvalidArgumentError(f"In {source!r}, what follows the colon is no JMESPath. {error}") from None
        return source

    @property
    def sources(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)

    @property
    def text(self) -> str:
        return self.model_dump_json(exclude_none=True)


def attach_mapping(events: DataFrame, mapping: SpanMapping) -> DataFrame:
    """Add the mapping to each span's attributes, so that a record is read the same when a late span comes."""
    attributes = F.coalesce(F.to_object("RECORD_ATTRIBUTES"), F.object_construct())
    tagged = F.object_insert(attributes, F.lit(MAPPING), F.lit(mapping.text), F.lit(True))
    return events.with_column("RECORD_ATTRIBUTES", tagged)


def check_mapping_fits(store: Store, spans: DataFrame, mapping: SpanMapping) -> None:
    """Refuse a mapping that finds its input or its output in none of the spans."""
    for name, source in mapping.sources.items():
        key = source.partition(":")[0]
        holders = spans.filter(attribute(key).is_not_null())
        found = F.parse_json(store.function("SPAN_FIELDS", pack_span()))[f"has_named_{name}"]
        if not holders.select(found.alias("FOUND")).filter(F.col("FOUND").is_not_null()).limit(1).collect():
            hint = _describe_attribute(holders, spans, key)
            raise InvalidDataError(f"No span has the {name} {source!r}, so nothing was stored.{hint}")


def _describe_attribute(holders: DataFrame, spans: DataFrame, key: str) -> str:
    """What the attribute holds, or else which attributes there are."""
    for (value,) in holders.select(attribute(key)).limit(1).collect():
        return f" The path finds nothing in {key!r}. It holds {value!r:.300}."
    names = sorted({name for name, _ in sample_attributes(spans)} - {MAPPING})
    return f"{suggest_name(key, names)} Among the attributes are {format_names(names)}."


def check_mapping_unchanged(store: Store, run: StoredRun, spans: DataFrame, mapping: SpanMapping) -> None:
    """Refuse spans that the run has read in another way. They would be skipped, and the mapping silently ignored."""
    others = store.table("SPANS").filter(run.rows & (F.coalesce(attribute(MAPPING), F.lit("")) != mapping.text))
    if others.select(*SPAN_KEY).join(spans.select(*SPAN_KEY), SPAN_KEY).limit(1).collect():
        raise ConflictError(
            f"Run {run.run_name!r} has these spans already, read without this mapping. "
            "Delete the run and import them again, or choose another name."
        )
