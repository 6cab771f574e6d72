"""Fetches and parses outside data: a policy's lookups, and users' groups."""
