"""How well a real judge's groundedness agrees with people's labels in BEGIN (Dziri et al., 2022).

    EVALHOUSE_JUDGE_URL=... EVALHOUSE_JUDGE_MODEL=... python -m benchmarks.judge_agreement begin_dev_wow.tsv FOLDER

The rows are a seeded sample. The results stay in FOLDER, so the same command resumes an interrupted job.
"""

import argparse
import csv

import pandas as pd

import evalhouse as eh
from benchmarks.workload import print_table

SPEC = {
    "RECORD_ROOT.INPUT": "message",
    "RECORD_ROOT.OUTPUT": "response",
    "RETRIEVAL.RETRIEVED_CONTEXTS": "knowledge",
    "SCORE.attributable": "attributable",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("folder")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--max-tokens", type=int, help="A limit on each reply, for a slow model that may ramble.")
    options = parser.parse_args()

    rows = pd.read_csv(options.file, sep="\t", quoting=csv.QUOTE_NONE).sample(frac=1, random_state=0)[: options.rows]
    rows["attributable"] = (rows["begin_label"] == "Fully attributable").astype(int)
    with eh.connect(options.folder) as house:
        config = eh.RunConfig(run_name="begin", dataset_name="begin", mode="LOG_INGESTION", dataset_spec=SPEC)
        run = eh.App(app_name="begin", connector=house).add_run(config)
        run.start(rows)
        run.compute_metrics([eh.Metric("groundedness", max_tokens=options.max_tokens)])
        found = run.judge_agreement("groundedness", "attributable")
    figures = [found[name] for name in ("agreement", "kappa", "rank_correlation")]
    cells = ["undefined" if figure is None else f"{figure:.2f}" for figure in figures]
    header = ["Judge", "Rows scored", "Not scored", "Agreement", "Kappa", "Rank correlation"]
    print_table(header, [[run.config.llm_judge_name, found["n"], found["n_unscored"], *cells]])


if __name__ == "__main__":
    main()
