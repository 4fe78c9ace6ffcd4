topology: one-plane
traffic: {pattern: random-permutation, size: ${size}kB}
transport: roce
forwarding: ecmp
congestion: line-rate
seed: ${seed}
nic: {queue_pairs: 64}
