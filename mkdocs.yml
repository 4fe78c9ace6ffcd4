site_name: spraylab
site_description: A packet-level testbed for multi-plane AI fabrics
use_directory_urls: false

# Any warning fails the build, and so does each kind of bad link below.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - scripts/mkdocs_hook.py

# FOLDER/* stands for the pages of that folder which are not named above it.
nav:
  - Start here: index.md
  - Tutorial:
      - first-experiment.md
  - Concepts:
      - concepts/ecmp.md
      - concepts/fabric.md
      - concepts/failover.md
      - concepts/fabric-time.md
      - concepts/congestion.md
      - concepts/life-of-a-packet.md
      - concepts/protocol.md
      - concepts/switch.md
      - concepts/*
  - How-to:
      - how-to/install.md
      - how-to/scenarios.md
      - how-to/topologies.md
      - how-to/faults.md
      - how-to/captures.md
      - how-to/applications.md
      - how-to/launch.md
      - how-to/calibrate.md
      - how-to/roce.md
      - how-to/reports.md
      - how-to/sweeps.md
      - how-to/selector.md
      - how-to/plugins.md
      - how-to/receiver.md
      - how-to/*
  - Reference:
      - reference/commands.md
      - reference/scenarios.md
      - reference/scenario-keys.md
      - reference/workloads.md
      - reference/live.md
      - reference/libraries.md
      - reference/captures.md
      - reference/baselines.md
      - reference/results.md
      - reference/report.md
      - reference/*
  - Studies:
      - studies/measurements.md
      - studies/clusters.md
      - studies/experiments.md
      - studies/*
  - Glossary: glossary.md

theme:
  name: material
  # The site fetches nothing from the network, fonts included.
  font: false
  palette:
    primary: blue grey
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight

extra_css:
  - site.css

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that a repository browser makes, so that one link works in both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
