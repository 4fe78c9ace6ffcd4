"""Runs a P4 program from p4c's BMv2 JSON: one typed form, and a C and a Python back end."""
