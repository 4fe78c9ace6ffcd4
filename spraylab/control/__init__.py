"""The interface of controller apps, and the P4Runtime client."""
