"""Write agentevals.json: what LangChain's `agentevals` says of seeded lists of tool calls.

Run it in an environment of its own that has `agentevals`. Each call is a message of its own, since that library's
strict mode ignores the order of the calls within one message.
"""

import json
import random
from importlib.metadata import version
from itertools import product
from pathlib import Path

from agentevals.trajectory.match import create_trajectory_match_evaluator

ARGUMENTS = [{}, {"n": 2}, {"n": 2.0}, {"n": "2"}, {"n": 2, "to": ["a", "b"]}, {"to": ["a", "b"], "n": 2}, {"to": "é"}]
SETTINGS = list(product(["strict", "unordered", "subset", "superset"], ["exact", "ignore"]))


def draw_call(rng):
    return [rng.choice(["find", "pay", "Pay"]), json.dumps(rng.choice(ARGUMENTS))]


def draw_case(rng):
    expected = [draw_call(rng) for _ in range(rng.randrange(4))]
    made = [call for call in expected if rng.random() < 0.85]
    made = [[name, draw_call(rng)[1] if rng.random() < 0.2 else arguments] for name, arguments in made]
    if rng.random() < 0.3:
        made.append(rng.choice([draw_call(rng), *made]))
    if rng.random() < 0.5:
        rng.shuffle(made)
    return made, expected


def to_messages(calls):
    functions = [{"function": {"name": name, "arguments": arguments}} for name, arguments in calls]
    return [{"role": "assistant", "content": "", "tool_calls": [function]} for function in functions]


def judge(made, expected, mode, arguments):
    evaluate = create_trajectory_match_evaluator(trajectory_match_mode=mode, tool_args_match_mode=arguments)
    return int(evaluate(outputs=to_messages(made), reference_outputs=to_messages(expected))["score"])


if __name__ == "__main__":
    seeded = random.Random(17)
    cases = [draw_case(seeded) for _ in range(200)]
    answers = [[*case, [judge(*case, *setting) for setting in SETTINGS]] for case in cases]
    found = {"version": version("agentevals"), "settings": SETTINGS, "cases": answers}
    Path(__file__).with_name("agentevals.json").write_text(json.dumps(found) + "\n")
