# yaml-language-server: $schema=scenario.schema.json
description: Seven workers train a model through a parameter server, which waits only so long.
topology: four-planes
traffic: {app: parameter_server.py}
expect:
  values.gradients_missed.max: 0
  values.loss.last: "< 0.02"
