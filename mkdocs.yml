site_name: koopspace
site_description: Distances and averages of dynamical systems
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            extensions: # the types and defaults of attrs fields
              - griffe_fieldz: { include_inherited: true, remove_fields_from_members: true }
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - Getting started: index.md
  - tutorial.md
  - Where to start:
      - for-vibration.md
      - for-neuroscience.md
      - for-fluids-and-molecules.md
      - for-machine-learning.md
  - examples.md
  - Tasks:
      - recordings.md
      - estimating.md
      - method.md
      - features.md
      - operators.md
      - distances.md
      - costs.md
      - barycenters.md
      - monitoring.md
      - learning.md
      - gradients.md
      - testing.md
      - storage.md
      - adapters.md
  - Reference:
      - limits.md
      - differences.md
      - figures.md
      - architecture.md
      - changelog.md
  - API:
      - api/systems.md
      - api/distances.md
      - api/estimators.md
      - api/monitor.md
      - api/learn.md
      - api/testing.md
      - api/ecosystem.md
      - api/errors.md
