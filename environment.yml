name: onnx-fuse
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Libraries
  - libonnx=1.22.0
  - libprotobuf=7.35.1
  - onnxruntime-cpp=1.24.2=*cpu*
  - libabseil=20260526.0
  - fmt=12.2.0
  - gtest=1.17.0
  - gmock=1.17.0
  - libhwy=1.4.0
  - xbyak=7.37
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - miniz=3.1.1
  # Toolchain. The old sysroot lets the binaries run on glibc 2.28 and newer.
  - cxx-compiler=2.0.0
  - gxx=15.3.0
  - sysroot_linux-64=2.28
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - patchelf=0.19.2
  # Linters, and the Python that tests and benchmarks make their venvs from
  - clang-tools=22.1.0
  - clang-22=22.1.0  # clang-tidy's own headers
  - python=3.12
  - ruff=0.16.9
  - mypy=1.20.0
  - actionlint=1.7.12
  - shellcheck=0.11.0
