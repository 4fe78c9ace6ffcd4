# yaml-language-server: $schema=scenario.schema.json
description: Requests to a language model, whose KV caches cross the fabric while a spine dies.
topology: four-planes
traffic: {app: kv_cache.py}
faults:
  - {kind: switch-down, target: p2s1, at: 2ms}
expect:
  values.first_token_us.count: 200
