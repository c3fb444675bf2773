"""Under torchrun, only the main process writes files and messages."""

import os
import sys


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def log_message(message: str) -> None:
    if is_main_process():
        print(message, file=sys.stderr)
