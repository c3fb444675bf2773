"""The scores that follow every training run."""

from pathlib import Path

from timing import CLI, Timing, format_row, time_process


def time_post_training_evaluation(data: Path) -> str:
    sets = [data / "shadows"], [data / "relit"], [data / "mit", "--only=choosing"]
    runs = [time_process(*CLI, "eval", *arguments, "--model=unet-large") for arguments in sets]
    return format_row(
        "`eval` of `unet-large` on shadow pairs, relit scenes and MIT's choosing half",
        Timing(sum(run.seconds for run in runs), max(run.peak_bytes for run in runs)),
    )
