# `make docs` gathers the pages in build/manual, so that links work here as in the repository.
site_name: liftgate
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  anchors: warn
theme:
  name: material
  # Its fonts would come from another site.
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - README.md
  - Tutorials:
      - docs/tutorial.md
      - docs/twelve-waves.md
  - How-to guides:
      - docs/data.md
      - docs/designs.md
      - docs/validation.md
      - docs/report.md
      - docs/planning.md
      - docs/scoring.md
      - docs/campaigns.md
      - docs/offers.md
      - docs/programme.md
      - docs/lists.md
      - docs/releasing.md
      - docs/monitoring.md
      - docs/dashboard.md
      - docs/serving.md
      - docs/sql.md
      - docs/warehouses.md
      - docs/operations.md
      - docs/python.md
  - Concepts:
      - docs/checks.md
      - docs/methods.md
      - docs/auto.md
      - docs/evaluation.md
      - docs/gate.md
      - docs/allocation.md
      - docs/exploration.md
      - docs/earnings.md
      - docs/drift.md
      - docs/performance.md
  - Reference:
      - docs/settings.md
      - docs/api.md
      - docs/formats.md
      - docs/glossary.md
      - docs/architecture.md
      - docs/contributing.md
      - CHANGELOG.md
