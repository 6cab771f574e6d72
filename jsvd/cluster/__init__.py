"""Reads and holds the cluster's configuration and state.

`cell` runs Grid Engine's clients, `read` decides what to ask, and `parse` and `markup` turn the output into
text. `grouping` sorts the hosts into kinds and makes the *document*, the JSON form of a snapshot. The daemon
does all this in a `child` process.

A `Snapshot` is built from a document. It holds the objects that policies read (`model`,
`current_usage`), the `occupancy` of each instance and host, and an `index` for the fit solver. The docstring
of `jsvd.fit` defines the terms that the index uses.

An expression can read any attribute of these objects, and those that docs/cluster.md lists are public.
"""
