"""Snowflake functions that local testing mode lacks or gets wrong. Its MIN and MAX round to five places, for one."""

import hashlib
import json
import math

from snowflake.snowpark import types as T

from tests.support.patches.expressions import aggregate, json_of, scalar

TEXT, WHOLE, REAL, VARIANT = T.StringType(), T.LongType(), T.DoubleType(), T.VariantType()

aggregate("min")(min)
aggregate("max")(max)
aggregate("sum")(sum)
aggregate("avg", REAL)(lambda values: math.fsum(values) / len(values))
aggregate("count", WHOLE, empty=0)(len)

scalar("abs")(abs)
scalar("floor")(math.floor)
scalar("greatest")(max)
scalar("least")(min)
scalar("coalesce", strict=False)(lambda *values: next((value for value in values if value is not None), None))
scalar("concat", TEXT)(lambda *parts: "".join(parts))
scalar("concat_ws", TEXT)(lambda separator, *parts: separator.join(parts))
scalar("contains", T.BooleanType())(lambda text, part: part in text)
scalar("length", WHOLE)(len)
scalar("lower", TEXT)(str.lower)
scalar("trim", TEXT)(lambda text, characters=" ": text.strip(characters))
scalar("substring", TEXT)(lambda text, start, length=None: text[start - 1 :][:length])
scalar("sha2", TEXT)(lambda text, _bits: hashlib.sha256(text.encode()).hexdigest())
scalar("md5", TEXT)(lambda text: hashlib.md5(text.encode()).hexdigest())
scalar("md5_number_lower64", WHOLE)(lambda text: int(hashlib.md5(text.encode()).hexdigest()[16:], 16))
scalar("parse_json", VARIANT)(json.loads)
scalar("to_json", TEXT)(json_of)
scalar("to_variant", VARIANT)(lambda value: value)
scalar("to_array", T.ArrayType())(lambda value: value if isinstance(value, list) else [value])
scalar("array_construct", T.ArrayType(), strict=False)(lambda *items: list(items))


@scalar("object_construct_keep_null", T.MapType(), strict=False)
def _object(*items):
    return dict(zip(items[::2], items[1::2], strict=True))


@scalar("object_construct", T.MapType(), strict=False)
def _object_without_nulls(*items):
    return {key: value for key, value in _object(*items).items() if value is not None}


@scalar("get", VARIANT)
def _get(container, key):
    if isinstance(container, list):
        return container[key] if isinstance(key, int) and key < len(container) else None
    return container.get(key) if isinstance(container, dict) else None
