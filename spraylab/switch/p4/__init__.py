"""Runs a P4 program from p4c's BMv2 JSON.

`frontend` checks the JSON and turns it into the typed form of `form` and `expressions`. The `c`
and `python` back ends read only that form, and generate code that holds only numbers and names
of their own, never text from the JSON. All of it needs only the standard library.
"""
