from pathlib import Path

import click

from ..zoo.catalogue import find_model, list_zoo_names
from . import NEW_DIRECTORY, NEW_FILE, StrictGroup, overwrite_option


@click.group(cls=StrictGroup)
def zoo() -> None:
    """List, export and download models."""


@zoo.command("list")
def list_models() -> None:
    """Show the models with their size and accuracy."""
    from ..zoo.cards import read_card

    rows = [("Model", "Size", "MIT LMSE", "")]
    for files in map(find_model, list_zoo_names()):
        fields, size = read_card(files.card).fields, f"{files.weights.stat().st_size / 1e6:.1f} MB"
        # Cards come from strangers, so keep their control characters from the terminal.
        lmse, summary = (
            "".join(filter(str.isprintable, fields.get(key, "-")))
            for key in ("mit_lmse", "summary")
        )
        rows.append((files.name, size, lmse, summary))
    width = max(len(row[0]) for row in rows)
    for name, size, lmse, summary in rows:
        click.echo(f"{name:{width}}  {size:>7}  {lmse:>8}  {summary}".rstrip())
    click.echo("\nretinex and retinex-per-channel need no weights.")


@zoo.command()
@click.argument("model")
@click.option(
    "-o", "--out", required=True, type=NEW_DIRECTORY, help="A directory for this model alone."
)
@click.option("--url", help="Where the caffemodel, or its directory, will be published.")
@click.option("--license", "licence", help="For the card of your own model, such as CC-BY-4.0.")
@click.option("--author", "authors", multiple=True, help="'Family name, Given names'; repeatable.")
@overwrite_option
def export(
    model: str,
    out: Path,
    url: str | None,
    licence: str | None,
    authors: tuple[str, ...],
    overwrite: bool,
) -> None:
    """Write MODEL as a Caffe Model Zoo directory, ready to deposit."""
    from ..export.model_zoo import export_model_directory

    lacking = export_model_directory(find_model(model), out, url, licence, authors, overwrite)
    options = " and ".join({"creators": "--author", "license": "--license"}[f] for f in lacking)
    click.echo(f"Wrote {out}" + (f"; a deposit at Zenodo also needs {options}" if lacking else ""))


@zoo.command()
@click.argument("card")
@click.option("--name", help="Instead of the card's own.")
@click.option("--overwrite", is_flag=True, help="Replace a downloaded model of the same name.")
def download(card: str, name: str | None, overwrite: bool) -> None:
    """Install a model. CARD is the path or address of its card, or of the page that has it.

    That may be a Zenodo record or DOI, a GitHub release, directory or gist, or a Hugging Face
    repository.
    """
    from ..zoo.download import download_model as install

    click.echo(f"Verified; use it with --model {install(card, name, overwrite)}")


@zoo.command()
@click.argument("model")
@click.option("-o", "--out", required=True, type=NEW_FILE, help="The ONNX file.")
@click.option("--whole", is_flag=True, help="All of decompose, from 8-bit sRGB to its layers.")
@overwrite_option
def onnx(model: str, out: Path, whole: bool, overwrite: bool) -> None:
    """Write MODEL as ONNX, with free batch, height and width."""
    from ..system.output_manifest import open_named_output

    if whole:
        from ..export.onnx_pipeline import build_pipeline_graph as convert
    else:
        from ..export.model_zoo import export_network_to_onnx as convert

    files = find_model(model)
    with open_named_output(out, files.paths(), overwrite) as draft:
        draft.write_bytes(convert(files))
    click.echo(f"Wrote {out}")
