name: Tests and wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: .ci/run

  matrix:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        leg: [oldest, newest, free-threaded, clang, opencl, arm, packages]
    steps:
      - uses: actions/checkout@v5
      - run: make ${{ matrix.leg }}

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx run cibuildwheel==4.4.0 --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: dist

  sdist-and-pure-wheel:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build
        env:
          LAZYTENSOR_PURE: "1"
      - uses: actions/upload-artifact@v4
        with:
          name: sdist-and-pure-wheel
          path: dist
