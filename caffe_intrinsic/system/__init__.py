"""Atomic files and locks, the output manifest, downloads, conda, CPUs and fork handling."""
