# Eight nodes of four GPUs. Each leaf joins the same GPU of four nodes, at 2:1 to the spines.
planes: 2
hosts: 32
gpus_per_node: 4
cabling: rail-aligned
hosts_per_leaf: 4
oversubscription: 2
