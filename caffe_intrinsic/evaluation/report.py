"""An evaluation as a table, JSON, CSV and a web page."""

import base64
import csv
import io
import json
import math
from collections.abc import Callable
from pathlib import Path

import jinja2

from ..system.output_manifest import OutputManifest
from .baselines import BASELINES
from .bootstrap import CONFIDENCE, MeanEstimate
from .protocols import METRICS
from .scoring import EstimateTable, Evaluation, map_estimates

THRESHOLD_KEYS = ("grey", "colour")  # in results.json, in the order of `Thresholds`
INTERVAL_LEGEND = (
    f"± gives a {CONFIDENCE:.0%} bootstrap interval over subjects. "
    "* marks a paired difference whose interval excludes 0."
)


def _format_score(value: float) -> str:
    return f"{value:z.4f}" if math.isfinite(value) else "-"


def _format_margin(estimate: MeanEstimate) -> str:
    return f" ±{estimate.margin:.4f}" if math.isfinite(estimate.margin) else ""


def _format_mean(estimate: MeanEstimate) -> str:
    return _format_score(estimate.mean) + _format_margin(estimate)


def _format_difference(estimate: MeanEstimate) -> str:
    if not math.isfinite(estimate.mean):
        return "-"
    return f"{estimate.mean:+z.4f}{_format_margin(estimate)}{'*' * estimate.excludes_zero}"


def _build_tables(evaluation: Evaluation) -> dict[str, tuple[EstimateTable, EstimateTable]]:
    """Return the means and differences by heading. "all" is omitted if one group was scored."""
    benchmark = evaluation.benchmark
    differences = evaluation.estimate_differences()
    tables = {}
    for group, means in evaluation.estimate_means().items():
        if benchmark.default_group in ("all", group):
            scene_count = len(benchmark.groups.get(group, benchmark.scenes))
            tables[f"{benchmark.kind}, {group} ({scene_count})"] = means, differences[group]
    return tables


def _format_markdown_table(
    heading: str, table: EstimateTable, format_cell: Callable[[MeanEstimate], str]
) -> list[str]:
    """Return the lines of `table`, padded to align in a terminal."""
    metric_keys = next(iter(table.values()))
    rows = [[heading, *(METRICS[key].title for key in metric_keys)]]
    rows += [[method, *map(format_cell, row.values())] for method, row in table.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows] + [""]


def format_text_report(evaluation: Evaluation) -> str:
    lines = []
    for heading, (means, differences) in _build_tables(evaluation).items():
        lines += _format_markdown_table(heading, means, _format_mean)
        difference_heading = f"Difference from {evaluation.reference_method}"
        lines += _format_markdown_table(difference_heading, differences, _format_difference)
    lines.append(INTERVAL_LEGEND)
    lines += [f"Skipped {model}: {reason}." for model, reason in evaluation.skipped.items()]
    return "\n".join(lines)


def _get_interval(estimate: MeanEstimate) -> list[float] | None:
    mean, margin = estimate
    return [mean - margin, mean + margin] if math.isfinite(margin) else None


def _format_json(evaluation: Evaluation) -> str:
    record = {
        "data": evaluation.benchmark.kind,
        "summary": evaluation.compute_summary(),
        "intervals": map_estimates(_get_interval, evaluation.estimate_means()),
        "differences_from": evaluation.reference_method,
        "differences": map_estimates(
            lambda estimate: {"mean": estimate.mean, "interval": _get_interval(estimate)},
            evaluation.estimate_differences(),
        ),
        "subjects": evaluation.scores,
        "retinex_thresholds": {
            name: dict(zip(THRESHOLD_KEYS, thresholds, strict=True))
            for name, thresholds in evaluation.thresholds.items()
        },
        "skipped": evaluation.skipped,
    }
    without_nan = json.loads(json.dumps(record), parse_constant=lambda _: None)
    return json.dumps(without_nan, indent=1) + "\n"


def _format_csv(evaluation: Evaluation) -> str:
    def escape_formula(cell: str) -> str:  # a spreadsheet would run these as formulas
        return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["method", "subject", *evaluation.metric_keys])
    for method, scenes in evaluation.scores.items():
        for scene, scores in scenes.items():
            values = (f"{value:.6g}" if math.isfinite(value) else "" for value in scores.values())
            writer.writerow([escape_formula(method), escape_formula(scene), *values])
    return table.getvalue()


def _make_data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def _find_best_score(methods: EstimateTable, key: str) -> float | None:
    """Return the best value, excluding baselines: they win some metrics by ignoring the rest."""
    values = [row[key].mean for method, row in methods.items() if method not in BASELINES]
    finite = filter(math.isfinite, values if len(values) > 1 else [])
    return min(finite, key=lambda value: abs(value - METRICS[key].best), default=None)


def _format_html(evaluation: Evaluation) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters.update(
        score=_format_score,
        mean=_format_mean,
        difference=_format_difference,
        data_url=_make_data_url,
        best=_find_best_score,
    )
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        interval_legend=INTERVAL_LEGEND,
        tables=_build_tables(evaluation),
        metrics={key: METRICS[key] for key in evaluation.metric_keys},
    )


REPORT_FORMATTERS = {
    "report.html": _format_html,
    "results.json": _format_json,
    "results.csv": _format_csv,
}


def write_report(evaluation: Evaluation, outputs: OutputManifest, data: Path) -> None:
    with outputs.open_files(*REPORT_FORMATTERS, source=data) as temporary_paths:
        for temporary_path, render in zip(temporary_paths, REPORT_FORMATTERS.values(), strict=True):
            temporary_path.write_bytes(render(evaluation).encode(errors="replace"))
