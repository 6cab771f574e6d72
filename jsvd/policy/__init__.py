"""Loads a policy, evaluates a job against it, and defines the rule API."""
