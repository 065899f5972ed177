# Everything that builds, tests and lints Lockstep. `./x` installs it.
name: lockstep
channels:
  - conda-forge
dependencies:
  # Toolchain
  - gxx_linux-64=14
  - cmake
  - ninja
  - ccache
  - clang-tools=21
  - clang-21
  # Libraries
  - pytorch=2.13.*=cpu_mkl*
  - libonnx=1.22
  - onnxruntime-cpp=1.24.2=*cpu
  - onednn
  - eigen
  - libhwy
  - cli11
  - nlohmann_json
  - zlib
  - fmt
  - xxhash
  - gtest
  # The generator, the Python package, the samples, the benchmark and the tests
  - python=3.11
  - pyyaml
  - types-pyyaml
  - torchvision=0.28.*=cpu*
  - onnx=1.22
  - onnxruntime=1.26.*=*cpu
  - safetensors
  - timm
  - transformers
  - nanobind
  - scikit-build-core
  - distributed
  - pip
  - pytest
  - ruff
  - mypy
  # The OpenCL device sample
  - pocl-cpu
  - ocl-icd
  - opencl-headers
