"""The id of the record that is being traced, which an app hands out so that feedback can name it."""

from evalhouse.tracing.open_record import current_position


def get_record_id() -> str | None:
    """The id of the record that the running code belongs to; None if it is not traced.

    In a function under `trace_with_run` that calls the app's main method once, ask after that call, or inside it.
    """
    position = current_position.get()
    return position.record.get_stored_id() if position else None
