channels:
  - conda-forge
dependencies:
  # scikit-image has no build for 3.15 yet.
  - python=3.14
  # For pyradiomics, which main.post-deploy.sh builds.
  - c-compiler=2.0
  - pip
  - pip:
      - torch==2.16.*
      - torchvision==0.29.*
      - timm==1.1.*
      - captum==0.9.*
      - safetensors==0.8.*
      - numpy==2.6.*
      - scipy==1.18.*
      - pandas==3.1.*
      - pyarrow==27.*
      - scikit-learn==1.10.*
      - scikit-image==0.26.*
      - skops==0.16.*
      - joblib==1.6.*
      - simpleitk==2.6.*
      - pydicom==3.0.*
      - pyjpegls==1.5.*
      - pylibjpeg==2.1.0
      - pylibjpeg-libjpeg==2.5.0
      - pylibjpeg-openjpeg==2.6.0
      - nibabel==5.5.*
      - zlib-ng==1.1.*
      - lxml==6.2.*
      - charset-normalizer==3.5.*
      - openpyxl==3.1.*
      - xlrd==2.0.*
      - matplotlib==3.11.*
      - jinja2==3.1.*
      - python-docx==1.2.*
      - pydantic==2.14.*
      - platformdirs==4.*
      # What pyradiomics needs.
      - setuptools==84.*
      - pywavelets==1.10.*
      - pykwalify==1.8.*
      - six==1.17.*
