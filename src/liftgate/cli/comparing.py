"""The command that compares methods."""

from liftgate.cli.pipeline import ending_at_interrupt, quiet_prefect
from liftgate.project.folder import Project


def compare() -> None:
    """Compare methods by nested cross-validation, with learning curves."""
    project = Project.at()
    quiet_prefect()
    from liftgate.cli.tables import print_table
    from liftgate.flows.compare import compare_methods
    from liftgate.flows.server import any_server
    from liftgate.jobs.compare import withdraw_comparison
    from liftgate.project.config import load_config
    from liftgate.report import ranking, tables

    withdraw_comparison(project)
    load_config(project.params)
    with ending_at_interrupt(), any_server():
        rows = compare_methods(str(project.root))
    ranked = ranking.ranked(rows)
    table = tables.ranking(ranked)
    print_table(table.headers, table.rows)
    print(" ".join(ranking.findings(rows)))
    print(
        f"Trained on {ranked[0]['train_rows']:,} rows; brackets are 95% intervals. "
        "All sizes: reports/comparison.csv and comparison.html"
    )


COMMANDS = (compare,)
