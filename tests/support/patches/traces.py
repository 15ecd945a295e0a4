"""The functions that spans need, for local testing mode."""

from datetime import datetime, timedelta

from snowflake.snowpark import types as T

from tests.support.patches.expressions import scalar

EPOCH, MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)

scalar("to_object", T.MapType())(dict)
scalar("date_part", T.LongType())(lambda part, time: {"epoch_microsecond": (time - EPOCH) // MICROSECOND}[part])
