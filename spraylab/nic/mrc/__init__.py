"""Multipath Reliable Connection (MRC): packets sprayed over many paths, and placed in any order.

Sections and tables that the comments cite are those of the OCP MRC 1.0 specification.
"""
