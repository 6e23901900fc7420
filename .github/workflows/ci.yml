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
    # Debian's image runs as root and packages Chromium, which .ci/run installs for the page's tests.
    container: python:3.12-bookworm
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
      - run: scripts/test -m slow
