"""Frame formats."""
