# For .gitlab-ci.yml. It expects a wheel from onnx-fuse's scripts/package in wheels/.
optimize-model:
  image: python:3.12-slim
  script:
    - pip install --quiet wheels/onnx_fuse-*.whl
    - mkdir -p deploy reports
    - >-
      onnx-fuse model.onnx deploy/model.onnx --check
      --report reports/fusion.html --check-report reports/check.xml --save-input reports/failing-input.npz
    - cp "$(onnx-fuse ops-library)" deploy/
  artifacts:
    when: always
    expose_as: Fusion report
    paths:
      - reports/
      - deploy/
    reports:
      junit: reports/check.xml
