"""Reads Grid Engine's accounting files."""
