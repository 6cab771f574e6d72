"""Fuzz targets for the Python parsers. tests/shim/fuzz has those of the shim.

A target takes bytes and passes them through a parser and on to the code that reads the result. Only the
error that it names may come out. `test_parsers.py` gives each a few hundred seeded mutations, and
`make fuzz` a coverage-guided search.
"""
