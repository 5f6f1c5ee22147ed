name: safecuda
channels:
  - conda-forge
dependencies:
  # Compiler and build
  - gxx=14
  - lld=22
  - cmake
  - ninja
  - ccache
  # Libraries
  - llvmdev=22
  - libz3=5.1
  - cli11
  - fmt
  - nlohmann_json
  - zlib
  - zstd
  - nanobind=2
  # CUDA: libdevice, ptxas, cuda.h and the disassembler
  - cuda-version=13.0
  - cuda-nvvm-impl
  - cuda-nvcc-tools
  - cuda-cudart-dev
  - cuda-cuobjdump
  - cuda-nvdisasm
  # Wheels
  - pip
  - scikit-build-core
  - patchelf
  - wheel
  # Tests and linters
  - gtest
  - clang-tools=22
  - clang-22  # For the headers that clang-tidy needs
  - python=3.12
  - numpy
  - pytest
  - pytorch-cpu
  - matplotlib-base
  - nvim  # A real client for the language server
  - ruff
  - mypy
  - pip:
      - cvc5==1.4.*  # A second solver, which conda-forge lacks
