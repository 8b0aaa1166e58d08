# For .github/workflows/. It expects onnx-fuse in the repository at third_party/onnx-fuse, as a submodule or a
# copy, and a wheel from its scripts/package in wheels/.
name: Model
on: [push, pull_request]
permissions:
  contents: read

jobs:
  optimize:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
          submodules: true
      - id: fuse
        uses: ./third_party/onnx-fuse
        with:
          package: wheels/onnx_fuse-0.3.0-py3-none-manylinux_2_28_x86_64.whl
          model: model.onnx
          output: deploy/model.onnx
      - env:
          OPS_LIBRARY: ${{ steps.fuse.outputs.ops-library }}
        run: cp "$OPS_LIBRARY" deploy/
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: model
          path: |
            deploy/
            onnx-fuse-reports/
