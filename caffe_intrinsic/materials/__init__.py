"""Procedural textures, scanned materials, environment maps and 3D models."""
