"""The fabric in virtual time: real frame bytes, and the same result every time."""
