"""Stores decisions, and finds them again."""
