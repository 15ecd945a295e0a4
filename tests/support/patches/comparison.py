"""The functions of the comparison's queries that local testing mode lacks or gets wrong."""

import math

from tests.support.patches.expressions import scalar
from tests.support.patches.functions import REAL

scalar("ln", REAL)(math.log)
scalar("sign")(lambda number: (number > 0) - (number < 0))
