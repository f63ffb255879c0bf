site_name: fastmanifold
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: "*.py"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            force_inspection: true # shared parameter texts are filled in when a class is made
            heading_level: 3
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters: ["!^_", "!^set_.*_request$"]
nav:
  - index.md
  - choosing.md
  - inputs.md
  - messy-data.md
  - quality.md
  - plots.md
  - learning.md
  - saving.md
  - command-line.md
  - distributed.md
  - scikit-learn.md
  - limits.md
  - benchmarks.md
  - architecture.md
  - reference.md
not_in_nav: methods/* # choosing.md lists them
