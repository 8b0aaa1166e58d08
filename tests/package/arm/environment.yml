name: onnx-fuse-aarch64-python
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - libstdcxx
