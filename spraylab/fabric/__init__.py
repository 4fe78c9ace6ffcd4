"""Topology, addresses and paths."""
