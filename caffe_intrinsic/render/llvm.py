"""Selects the LLVM library for Mitsuba. Debian 12's versions, 14 and 15, abort the process."""

import os


def configure_llvm() -> None:
    """Use conda-forge's LLVM 19, unless DRJIT_LIBLLVM_PATH names another."""
    if not os.environ.get("DRJIT_LIBLLVM_PATH"):
        from ..system import conda  # not needed for rendering on a GPU

        prefix = conda.ensure_environment("llvm-19", ["libllvm19"])
        os.environ["DRJIT_LIBLLVM_PATH"] = str(max(prefix.glob("lib/libLLVM*19*")))
