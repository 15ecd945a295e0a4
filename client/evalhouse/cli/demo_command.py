"""The command that shows the main job on an example app."""

import os
from typing import Annotated

from typer import Option

from evalhouse.cli.flags import HouseFlags
from evalhouse.cli.printing import Format, FormatOption, print_frame


def demo(
    judges: Annotated[
        bool | None,
        Option(help="Use the five judges too.", show_default="when EVALHOUSE_JUDGE_URL is set, on a folder"),
    ] = None,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Put an example RAG app's cases in a dataset, promote its first version, and gate its second.

    It keeps the cases and the logs in tables, so on Snowflake it needs a role that may create tables in the schema.
    """
    from evalhouse.demo import walkthrough

    if judges is None:
        judges = where.connection is None and bool(os.environ.get("EVALHOUSE_JUDGE_URL"))
    metrics = walkthrough.PLAIN_METRICS + (walkthrough.JUDGES if judges else [])
    with where.open(create=True) as house:
        result = walkthrough.try_release(house, metrics)
        diff = result.diff
        assert diff is not None
        if output is Format.JSON:
            print_frame(diff.summary(), output)
            return
        print(f"1. A help desk's 40 questions and their answers are the dataset {walkthrough.DATASET_NAME!r}.")
        print("2. The baseline searches whole articles. It is scored, and promoted to the alias 'released'.")
        print("3. The candidate searches only titles. It is compared with 'released', and gated.\n")
        print(diff.to_text(worst=0), result.gate, sep="\n\n")
        print(f"\nThe same job in SQL (`evalhouse sql` runs it):\n\n{walkthrough.write_sql(house, metrics)}")
    print("\n`evalhouse ui` shows these runs in a browser.")
    if not judges:
        print("For the LLM judges, set EVALHOUSE_JUDGE_URL and EVALHOUSE_JUDGE_MODEL, or on Snowflake pass --judges.")
