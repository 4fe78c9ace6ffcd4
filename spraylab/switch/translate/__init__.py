"""Turns BMv2 JSON into Python: plain code first, which the optimiser then trims.

Generated code holds only numbers and names made up here, never text from the JSON.
"""
