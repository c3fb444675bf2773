"""Whole tasks over files: decomposing images, videos and directories, and composing edits."""
