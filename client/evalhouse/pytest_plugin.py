"""The pytest plugin: a failed `assert result.gate` shows the gate's reasons and its worst regressions in full.

pytest loads it in every project that has Evalhouse installed, so it imports no more of the package until one fails.
"""

import sys
import traceback

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(call: "pytest.CallInfo[None]") -> None:
    """Add a note to a failed assertion for each gate that did not pass, among the values in its frame."""
    error = call.excinfo.value if call.excinfo else None
    if isinstance(error, AssertionError) and "evalhouse.comparison.gate" in sys.modules:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        for text in _describe_gates(list(frame.f_locals.values())):
            error.add_note(text)


def _describe_gates(values: list[object]) -> list[str]:
    from evalhouse.comparison.gate import GateResult
    from evalhouse.evaluation import Evaluation

    gates = [value.gate if isinstance(value, Evaluation) else value for value in values]
    return list(dict.fromkeys(str(gate) for gate in gates if isinstance(gate, GateResult) and not gate))
