"""The MRC paper's experiments, at a size that runs on a laptop. `make paper` runs them all."""
