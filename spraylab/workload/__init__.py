"""What the ranks send: captures, collectives and the rank runner."""
