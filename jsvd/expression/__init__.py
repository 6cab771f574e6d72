"""The expression language: types, compiler, functions, templates and time windows."""
