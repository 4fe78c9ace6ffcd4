"""Carries the `torch.distributed` calls of an unchanged PyTorch program over the fabric.

Beside each host, a `driver` starts one `process` and makes its calls in fabric time. Inside that
process, `patches` puts our `process_group` in the place of Gloo and NCCL, and its `client` speaks
the `protocol` to the driver. Only those three import PyTorch.
"""
