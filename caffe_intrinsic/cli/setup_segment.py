import click


@click.command("setup-segment")
def setup_segment() -> None:
    """Download the model that selects objects once, and print its path."""
    from ..editing.segmentation import download_model

    click.echo(download_model())
