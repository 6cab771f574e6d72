"""Stores every policy that was in force, and finds one by its name or its time."""
