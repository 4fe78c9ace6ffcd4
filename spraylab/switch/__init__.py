"""The embedded switch: a P4 pipeline, its tables and queues, and a P4Runtime server."""
