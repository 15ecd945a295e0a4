"""What scoring needs of local testing mode. Its AI_COMPLETE is the embedded warehouse's, and calls the same server."""

import json

from snowflake.connector.errors import ProgrammingError
from snowflake.snowpark import functions as F
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_embedded.database import ai_complete as embedded
from tests.support.patches.expressions import scalar
from tests.support.patches.functions import TEXT, VARIANT, WHOLE

scalar("array_size", WHOLE)(len)
scalar("try_parse_json", VARIANT)(json.loads)
scalar("octet_length", WHOLE)(lambda text: len(text.encode()))
scalar("regexp_count", WHOLE)(lambda text, pattern, *_: text.count(pattern))


@scalar("scripted_complete", TEXT)
def _complete(options, prompt):
    try:
        return embedded._complete(json.loads(options), [prompt])[0]
    except ProgrammingError as error:
        raise SnowparkSQLException(str(error)) from None


def ai_complete(model, parameters, response_format):
    """Stands in for `scoring.cortex.ai_complete`, since local testing mode evaluates no SQL text."""
    options = {"model": model, "model_parameters": parameters, "response_format": response_format}
    options |= {"show_details": True, "return_error_details": True}
    return F.call_function("scripted_complete", F.lit(json.dumps(options)), F.col("PROMPT"))
