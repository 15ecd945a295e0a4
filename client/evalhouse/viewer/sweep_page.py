"""A sweep: the runs' quality against their cost or their latency."""

import streamlit as st

from evalhouse.viewer import address, controls
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.controls import add_row, show
from evalhouse.viewer.named_runs import list_runs
from evalhouse.viewer.run_budget import count_affordable, fetch_board, offer_the_rest

_MOST_RUNS = 50
_PRICES = {"mean_cost": "Cost", "p95_latency": "Latency (p95)", "mean_tokens": "Tokens"}


def draw(reader: Reader, app_name: str) -> None:
    """Draw the app's last runs, or those with a label, as a chart and a ranked list."""
    runs = list(list_runs(reader, app_name).values())
    labels = {"": "All runs"} | {run["label"]: run["label"] for run in runs if run["label"]}
    bar = add_row()
    with bar:
        label = controls.choose_one("Label", "label", labels, width=220)
    chosen = [run for run in runs if label in ("", run["label"])]
    idle = [run for run in chosen if not reader.is_busy(run["run_id"])][:_MOST_RUNS]
    if len(idle) < len(chosen):
        show("parts.aside", f"Of {len(chosen):,} runs, these are the last {len(idle)} that no job is working on.")
    read = idle[: count_affordable(reader, idle)]
    reader.watch([run["run_id"] for run in read])
    offer_the_rest(len(read), len(idle))
    with controls.reset_container("sweep", reader.revision):
        board = fetch_board(reader, read)
        if not (metrics := sorted({row["metric"] for row in board if row["mean"] is not None})):
            show("parts.notice", "None of these runs has scores yet.")
            return
        known = next((name for name in _PRICES if any(row[name] is not None for row in board)), None)
        with bar:
            metric = controls.choose_one("Quality", "metric", metrics, width=240)
            price = controls.choose_one("Against", "against", _PRICES, known, width=180)
        address.fill_in(against=price)
        rows = [row for row in board if row["metric"] == metric and row["mean"] is not None]
        show("sweeps.chart", rows, price, _PRICES[price])
        with st.container(gap=None):
            for place, row in enumerate(rows):
                with add_row(key=f"line-{place}"):
                    show("sweeps.listed", row, place + 1)
                    st.button("Open", key=f"open-{place}", on_click=address.go_to, kwargs={"run": row["run_name"]})
                    to = {"view": "compare", "baseline": rows[0]["run_name"], "candidate": row["run_name"]}
                    st.button(
                        "Against the first",
                        key=f"compare-{place}",
                        disabled=not place,
                        on_click=address.go_to,
                        kwargs=to,
                    )
