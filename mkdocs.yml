site_name: evsolve
site_description: "Exact evidential logistic regression: predictions as belief functions"
site_dir: build/site
use_directory_urls: false  # the built pages then open from disk, without a server

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network; Pygments colours the code instead
extra_css: [manual.css]
hooks: [.ci/readme_pages.py]

nav:
  - Getting started:
      - index.md
      - tutorial.md
      - belief-functions.md
  - Guides:
      - models.md
      - formulas.md
      - coefficients.md
      - effects.md
      - plots.md
      - priors.md
      - wide-data.md
      - separation.md
      - scikit-learn.md
      - counts.md
      - study.md
      - calibration.md
      - validate.md
      - compare.md
  - The method:
      - method.md
      - computation.md
      - solvers.md
      - performance.md
      - solver-comparison.md
      - paper-study.md
  - Reference:
      - estimator.md
      - command-line.md
      - tables.md
      - saved-models.md
      - problems.md
      - api.md
      - development.md

# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight:
      noclasses: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_signature: true
            members_order: source
            merge_init_into_class: true
            inherited_members: true
            filters: ["!^_"]
