"""Edits of albedo and shading, as functions on arrays."""
