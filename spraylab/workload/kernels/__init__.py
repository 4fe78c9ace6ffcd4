"""Calls as real libraries run them on a GPU: threads that wait for messages, work, and write.

A kernel makes its messages only as its rank gets to them, so a call of any size takes little
memory. Start with `kernel`. NCCL is `tuning`, which chooses, `connection`, and then `rings`,
`trees` and `pairs`. DeepEP is `deepep_normal` and `deepep_low_latency`. `choice` picks among them.
"""
