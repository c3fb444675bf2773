"""The command line: one file for each subcommand, with lazy imports, to start quickly."""

from collections import Counter
from pathlib import Path

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
NEW_DIRECTORY = click.Path(file_okay=False, path_type=Path)
POSITIVE = click.IntRange(1)
NON_NEGATIVE = click.IntRange(0)


class StrictGroup(click.Group):
    """Refuses a repeated option that takes one value, of which click would keep the last."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            parser = command.make_parser(command.context_class(command, ctx, name))
            for option, count in Counter(parser.parse_args(list(arguments))[2]).items():
                is_single_valued = isinstance(option, click.Option) and not option.is_flag
                if count > 1 and is_single_valued and not option.multiple:
                    option_name = max(option.opts, key=len)
                    raise click.UsageError(
                        f"{option_name} takes one value, but is given {count} times"
                    )
        return name, command, arguments


overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Also replace edited files and others', but never an input."
)
