"""Tells Cython what the core's ordinary annotations mean.

Cython compiles a `.py` file in its pure-Python mode, but one module can call another in C only
through a `.pxd` file that repeats every attribute and signature. This package writes those files
from the annotations, so that nothing is declared twice and the core stays plain Python.
"""
