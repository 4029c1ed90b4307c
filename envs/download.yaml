channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - idc-index==0.13.4
      - huggingface_hub==2.10.0
