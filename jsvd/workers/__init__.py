"""Runs the site's Python rules and its old JSV, in child processes."""
