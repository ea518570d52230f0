"""Publish the canonical runs of a working folder, and rewrite the tables in benchmarks.md.

python benchmarks/publish.py [WORKDIR]
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

from psdbench.files import write_json
from psdbench.reference import CANONICAL
from psdbench.results import PUBLISHED, local_results, published_results
from psdbench.table_formats import format_tables
from psdbench.tables import make_tables

PAGE = Path(__file__).parents[1] / "benchmarks.md"


def publish(workdir: str) -> None:
    for result in local_results(workdir):
        record = result.record
        if result.scores and record.fingerprint in CANONICAL and not record.settings:
            name = f"{record.dataset}.{record.method}.{record.budget}.seed{record.seed}.json"
            write_json(PUBLISHED / name, result.as_json() | {"published": True})


def refreshed(page: str) -> str:
    """The page, with the published results between its markers."""
    results = published_results()
    # On this page every row is published, so none needs the mark.
    tables = format_tables(
        make_tables(replace(result, published=False) for result in results), "markdown"
    )
    runs = [
        "| data | method | budget | seed | mean IoU | exact tree | parts | FG-ARI | seconds |",
        "|---" * 9 + "|",
    ]
    for result in results:
        record, scores = result.record, result.scores
        assert scores is not None
        tree = {None: "–", 0.0: "no", 1.0: "yes"}[scores["tree_exact"]]
        runs.append(
            f"| {record.dataset} | {record.method} | {record.budget} | {record.seed} "
            f"| {scores['mean_iou']:.4f} | {tree} "
            f"| {scores['slots_used']:.0f} of {len(record.part_names)} "
            f"| {scores['fg_ari']:.3f} | {record.seconds:.0f} |"
        )
    for name, content in (("tables", tables), ("runs", "\n".join(runs))):
        before, _, after = re.split(rf"<!-- /?{name} -->", page)
        page = f"{before}<!-- {name} -->\n{content}\n<!-- /{name} -->{after}"
    return page


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        publish(folder)
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
