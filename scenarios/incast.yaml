description: Seven hosts send to one.
topology: four-planes
traffic: {pattern: incast, senders: 7, size: 2MB}
