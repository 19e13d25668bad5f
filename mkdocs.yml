site_name: miscela
site_description: Find the groups in data
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            filters: ["!^_"]
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Tutorial: index.md
  - How to:
      - reading.md
      - messy-data.md
      - families.md
      - clustering.md
      - kmeans.md
      - classification.md
      - latent-classes.md
      - regression.md
      - models.md
      - upkeep.md
      - plots.md
      - scale.md
      - own-model.md
      - switching.md
  - Reference:
      - api.md
      - command-line.md
      - model-file.md
      - limits.md
  - Background:
      - mathematics.md
      - performance.md
      - architecture.md
