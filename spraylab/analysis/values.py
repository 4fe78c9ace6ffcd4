"""The figures of the values that applications logged."""

import polars as pl

from spraylab.analysis.statistics import spread_of_column
from spraylab.base.summary import ValueReport
from spraylab.runs.folder import Run

IS_FINITE = pl.col("value").is_finite()


def logged_values(run: Run) -> dict[str, pl.DataFrame]:
    """By name, in the order of first use. A name that several jobs log becomes `job:name`."""
    values = run.table("values")
    jobs = pl.Series([phase.get("job") for phase in run.facts["phases"]], dtype=pl.String)
    is_shared = pl.col("job").n_unique().over("name") > 1
    named = values.with_columns(job=jobs.gather(values["phase"])).with_columns(
        name=pl.when(is_shared).then(pl.format("{}:{}", "job", "name")).otherwise("name")
    )
    return {str(name): own for (name,), own in named.group_by("name", maintain_order=True)}


def value_reports(run: Run) -> dict[str, ValueReport]:
    """Only finite values count."""
    reports = {}
    for name, logged in logged_values(run).items():
        own = logged.filter(IS_FINITE)["value"]
        reports[name] = report = ValueReport(**vars(spread_of_column(own)))
        if len(own):
            # Halved and divided first, since a sum that has diverged would overflow.
            mean = 2 * float((own / 2 / len(own)).sum())
            report.mean, report.last = min(max(mean, min(own)), max(own)), own[-1]
    return reports
