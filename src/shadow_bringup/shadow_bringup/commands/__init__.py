"""One module for each `shadow` command, with a `register(app)`.

All of them are imported for `shadow --help`, so they import nothing heavy outside their functions.
"""
