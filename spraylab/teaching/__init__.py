"""The labs: their personal variants and their checkers. Their text and files are in `labs/`."""
