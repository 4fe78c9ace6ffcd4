"""Side-by-side measurements of speed. Run them with `python -m benchmarks`."""
