name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # The minimum version that Cargo.toml states.
      - run: rustup toolchain install 1.100 --profile default && rustup override set 1.100
      - run: bash .ci/run
