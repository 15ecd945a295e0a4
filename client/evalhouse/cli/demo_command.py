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
    """Evaluate two versions of a small example RAG app, and compare them.

    It keeps the app's logs in two tables, so on Snowflake it needs a role that may create tables in the schema.
    """
    from evalhouse.demo import evaluation

    if judges is None:
        judges = where.connection is None and bool(os.environ.get("EVALHOUSE_JUDGE_URL"))
    metrics = evaluation.PLAIN_METRICS + (evaluation.JUDGES if judges else [])
    with where.open(create=True) as house:
        diff = evaluation.evaluate(house, metrics)
        if output is Format.JSON:
            print_frame(diff.summary(), output)
            return
        print("A help desk answers 40 questions. The baseline searches whole articles; the candidate, only titles.\n")
        print(diff.to_text(worst=3))
        print(f"\nThe same job in SQL (`evalhouse sql` runs it):\n\n{evaluation.write_sql(house, metrics)}")
    print("\n`evalhouse ui` shows these runs in a browser.")
    if not judges:
        print("For the LLM judges, set EVALHOUSE_JUDGE_URL and EVALHOUSE_JUDGE_MODEL, or on Snowflake pass --judges.")
