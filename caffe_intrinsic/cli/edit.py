from pathlib import Path

import click

from ..zoo.catalogue import DEFAULT_MODEL
from . import FILE, NEW_DIRECTORY


@click.command()
@click.argument("photo", required=False, type=FILE)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="0 takes a free one.  [default: the last run's, if it is free]",
)
@click.option("--no-browser", is_flag=True, help="Only print the page's URL.")
@click.option("--model", default=DEFAULT_MODEL, help="The one to start with; may be a directory.")
@click.option(
    "--store",
    type=NEW_DIRECTORY,
    help="Save photos and their edits here.  [default: in the user's data directory]",
)
def edit(
    photo: Path | None, port: int | None, no_browser: bool, model: str, store: Path | None
) -> None:
    """Edit photos on a page in your browser. Nothing leaves this machine."""
    from ..system.memory import retain_freed_memory
    from ..web.server import serve

    retain_freed_memory()
    serve(photo, model, store, port, not no_browser)
