"""The MRC paper's experiments. `make paper` runs them all, and `__main__` lists them.

Each is a bundled scenario or sweep, which one of the other modules turns into a table and a plot.
"""
