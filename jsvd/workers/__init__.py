"""Child processes: the site's Python, its old JSV, and the commands behind lookups."""
