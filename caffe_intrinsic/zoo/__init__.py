"""Model directories: lookup, model cards and downloads."""
