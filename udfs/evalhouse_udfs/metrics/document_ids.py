"""Recognise a retrieved document that is only an id, perhaps with a score. It can be ranked, but not judged."""

from evalhouse_udfs.spans.attribute_values import get_fields, parse_json, to_text
from evalhouse_udfs.spans.conventions import DOCUMENT_KEYS

_ID_KEYS = ("id", "doc_id", "document_id", "chunk_id", "_id")
_NO_TEXT_KEYS = frozenset({*_ID_KEYS, "score", "_score", "relevance_score", "distance", "rank", "metadata"})


def read_document_id(context: object) -> str | None:
    """The id in the JSON of a document with no text, or "" if it has none. None for any other context."""
    if not isinstance(context, str) or not context.startswith("{"):
        return None
    fields = {key.lower(): value for key, value in get_fields(parse_json(context)).items() if value not in (None, "")}
    metadata = get_fields(parse_json(fields.get("metadata")))
    if not fields or not fields.keys() <= _NO_TEXT_KEYS or any(map(metadata.get, DOCUMENT_KEYS)):
        return None
    found = next((to_text(fields[key]) for key in _ID_KEYS if key in fields), None)
    return found or (None if metadata else "")
