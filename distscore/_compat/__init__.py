"""Every use of a library's private or undocumented API, in one module for each library.

Each function here has a test in `tests/_compat` that fails when the API moves. Use a public API where there is one.
"""
