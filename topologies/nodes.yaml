# Two nodes of eight GPUs, each GPU with a NIC of 400 Gb/s on its own rail. Raise `hosts` for more.
hosts: 16
gpus_per_node: 8
link_rate: 400Gbps
cabling: rail-aligned
