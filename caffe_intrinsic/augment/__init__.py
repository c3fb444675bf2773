"""Generates augmented training crops from renders."""
