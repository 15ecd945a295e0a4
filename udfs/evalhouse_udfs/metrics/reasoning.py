"""Find the answer in an output that starts with a model's reasoning."""

import re

_NAMES = "think|thinking|thought|thoughts|reasoning|reflection|scratchpad|seed:think"
# A block that is never closed runs to the end: the model was cut off before it answered.
_BLOCK = re.compile(
    rf"""\s*+(?: <({_NAMES})(?:\s[^<>]*)?> .*? (?:</\1\s*>|\Z)
               | \[think\] .*? (?:\[/think\]|\Z)
               | ◁think▷ .*? (?:◁/think▷|\Z)
               | <\|begin_of_thought\|> .*? (?:<\|end_of_thought\|>|\Z)
               | <\|channel\|>analysis<\|message\|> .*? (?:<\|channel\|>final<\|message\|>|\Z)
          )\s*""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def strip_reasoning(output: str) -> str:
    """The output without its leading blocks of reasoning. An output that has none is returned as it is."""
    if "<" not in output and "[" not in output and "◁" not in output:  # Most outputs, at a fraction of the cost.
        return output
    start = 0
    while block := _BLOCK.match(output, start):
        start = block.end()
    if not start and "</think>" in output:  # Some chat templates put the opening tag in the prompt.
        before, _, after = output.partition("</think>")
        if "<think>" not in before and (before.endswith("\n") or not after.startswith(tuple(" `'\".,"))):
            return after.lstrip()
    return output[start:]
