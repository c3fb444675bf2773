"""The entry point: register the subcommands, and report each expected error in one line."""

import atexit
import gc
import sys
from collections import UserDict
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from .. import __version__
from ..errors import IntrinsicError, describe_error
from . import StrictGroup

# The module of each subcommand, which defines it under that same name.
COMMAND_MODULES = {
    **{name: name for name in ("compose", "decompose", "edit", "label", "render", "train", "zoo")},
    "eval": "evaluate",
    "make-hdf5": "make_hdf5",
    "setup-caffe": "setup_caffe",
    "setup-segment": "setup_segment",
}
# The extra that installs each optional module.
EXTRAS = {
    **dict.fromkeys(("mitsuba", "drjit", "pyoidn", "skimage", "threadpoolctl"), "render"),
    **dict.fromkeys(("rattler", "h5py", "matplotlib"), "caffe"),
    **dict.fromkeys(("starlette", "uvicorn", "msgspec"), "edit"),
    "rawpy": "raw",
    "trimesh": "render",
    **dict.fromkeys(("torch", "huggingface_hub", "safetensors"), "torch"),
}


class _LazyCommands(UserDict[str, click.Command]):
    """Imports a subcommand when it is looked up."""

    def __init__(self) -> None:
        self.data = dict.fromkeys(COMMAND_MODULES, click.Command(None))

    def __getitem__(self, name: str) -> click.Command:
        module_name = COMMAND_MODULES[name]
        return getattr(import_module(f".{module_name}", __package__), module_name)


@click.group(
    cls=StrictGroup,
    commands=_LazyCommands(),
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__)
def cli() -> None:
    """Decompose images into albedo and shading, and train the networks that do it."""


def _exit_with_error(message: str, status: int = 1) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # skips the garbage collection at exit
    try:
        sys.exit(cli.main(arguments, "caffe-intrinsic", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _exit_with_error(" ".join(error.format_message().split()), error.exit_code)
    except click.Abort as error:
        print(f"interrupted: {error.__cause__ or ''}".rstrip(": "), file=sys.stderr)
        sys.exit(130)
    except ModuleNotFoundError as error:
        if (extra := EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        _exit_with_error(
            f"this needs an extra: in a clone of caffe-intrinsic, run pip install '.[{extra}]'"
        )
    except (IntrinsicError, OSError, MemoryError) as error:
        _exit_with_error(describe_error(error))
