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
  - ideas.md
  - switching.md
  - Get the data in:
      - reading.md
      - messy-data.md
      - families.md
      - scale.md
  - Find groups:
      - clustering.md
      - segments.md
      - topics.md
      - kmeans.md
      - classification.md
      - own-model.md
  - Write a paper:
      - latent-classes.md
      - regression.md
      - over-time.md
      - plots.md
  - Put a model to work:
      - models.md
      - exporting.md
      - serving.md
      - upkeep.md
  - Reference:
      - api.md
      - command-line.md
      - model-file.md
      - limits.md
      - Changelog: changelog.md
  - Background:
      - mathematics.md
      - performance.md
      - architecture.md
