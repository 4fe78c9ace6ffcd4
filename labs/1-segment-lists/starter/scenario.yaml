topology: four-planes
traffic: {pattern: send, source: ${source}, destination: ${destination}, size: ${size}kB}
seed: ${seed}
