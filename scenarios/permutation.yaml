description: Every host sends to its counterpart on the other leaf, over a healthy fabric.
topology: four-planes
traffic: {pattern: permutation, size: 4MB}
