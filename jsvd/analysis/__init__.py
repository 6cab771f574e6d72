"""Puts jobs through a policy with no daemon."""
