"""Procedural training scenes, rendered with Mitsuba 3."""
