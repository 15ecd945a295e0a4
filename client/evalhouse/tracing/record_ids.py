"""The id of the record that is being traced, which an app hands out so that feedback can name it."""

from evalhouse.tracing.open_record import current_position


def get_record_id() -> str | None:
    """The id of the record that the running code belongs to; None if it is not traced.

    In a function under `trace_with_run` that calls the app's main method once, ask after that call, or inside it.
    """
    if (position := current_position.get()) is None:
        return None
    record = position.record
    if getattr(record, "_has_several", False):
        return None
    return (getattr(record, "_first_record", None) or record).record_id
