import sys
from pathlib import Path

import click

from ..errors import IntrinsicError
from ..zoo.catalogue import RETINEX_NAMES, list_bundled_names
from . import DIRECTORY, NEW_DIRECTORY, overwrite_option


def _locate_mit(download: bool, url: str | None) -> Path:
    from ..datasets.benchmarks.mit import MIT_URL, download_mit, get_mit_cache_directory

    if get_mit_cache_directory().exists():
        return get_mit_cache_directory()
    url = url or MIT_URL
    if download or (sys.stdin.isatty() and click.confirm(f"Download the MIT set from {url}?")):
        return download_mit(url)
    raise IntrinsicError(f"no data: name a directory, or add --download to fetch MIT from {url}")


@click.command("eval")
@click.argument("data", required=False, type=click.Path(path_type=Path))
@click.option(
    "--model",
    "models",
    multiple=True,
    help="Repeat for several.  [default: all bundled models and both Retinexes, or with "
    "--predictions none]",
)
@click.option(
    "--predictions",
    type=DIRECTORY,
    multiple=True,
    help="Another tool's results: DATA's directories, with <stem>_albedo.* for each image, and "
    "perhaps <stem>_shading.* and <stem>_highlights.*. Repeat for several.",
)
@click.option("--linear", is_flag=True, help="The predictions are linear, whatever their tags.")
@click.option(
    "--only",
    metavar="PART",
    help="Score one part of the set: choosing or reporting (MIT's halves), test, train or all.",
)
@click.option(
    "-o",
    "--out",
    type=NEW_DIRECTORY,
    help="Directory for report.html, results.json and results.csv.",
)
@click.option("--no-mask", is_flag=True, help="Do not tell the methods MIT's masks.")
@click.option("--download", is_flag=True, help="Fetch MIT if DATA is missing or empty.")
@click.option("--url", help="A mirror of the MIT archive.")
@overwrite_option
def evaluate(
    data: Path | None,
    models: tuple[str, ...],
    predictions: tuple[Path, ...],
    linear: bool,
    only: str | None,
    out: Path | None,
    no_mask: bool,
    download: bool,
    url: str | None,
    overwrite: bool,
) -> None:
    """Score models on shadow pairs, relit scenes, IIW, MIT, Sintel or a renders directory."""
    from ..datasets.benchmarks import open_benchmark
    from ..evaluation import report, scoring
    from ..system.output_manifest import OutputManifest

    is_missing = data is None or not data.exists() or (data.is_dir() and not any(data.iterdir()))
    if data and is_missing and not download:
        raise IntrinsicError(f"{data} is missing or empty; --download fetches the MIT set instead")
    data = _locate_mit(download, url) if data is None or is_missing else data
    benchmark = open_benchmark(data, only)
    if outputs := out and OutputManifest(out, overwrite=overwrite):
        outputs.directory.mkdir(parents=True, exist_ok=True)
        outputs.check(*report.REPORT_FORMATTERS, source=data)
    if not models and not predictions:
        models = (*list_bundled_names(), *RETINEX_NAMES)
    evaluation = scoring.evaluate(
        benchmark, models, not no_mask, predictions, linear, keep_thumbnails=out is not None
    )
    click.echo(report.format_text_report(evaluation))
    if outputs:
        report.write_report(evaluation, outputs, data)
        click.echo(f"Wrote {outputs.directory / 'report.html'}, results.json and results.csv")
