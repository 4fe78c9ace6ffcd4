"""The embedded switch: p4c's BMv2 JSON, run in Python."""
