"""The decision store, accounting files and replay."""
