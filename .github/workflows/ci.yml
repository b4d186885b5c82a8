name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  # The linters' findings depend on their versions, which are Debian 12's.
  check:
    runs-on: ubuntu-latest
    container:
      image: debian:12
      options: --init
    steps:
      - run: apt-get update && apt-get install -y git make
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: git config --system --add safe.directory "$PWD"
      - run: .ci/run
      - run: make dist deb
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: check
          path: |
            results
            *.tar.gz
            *.deb

  test:
    strategy:
      fail-fast: false
      matrix:
        postgresql: [16, 17, 18]
    runs-on: ubuntu-latest
    container:
      image: debian:12
      options: --init
    steps:
      - run: apt-get update && apt-get install -y git make ca-certificates gnupg postgresql-common
      - run: /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
      - run: apt-get install -y postgresql-${{ matrix.postgresql }} postgresql-server-dev-${{ matrix.postgresql }}
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: git config --system --add safe.directory "$PWD"
      - run: make test PG_CONFIG=/usr/lib/postgresql/${{ matrix.postgresql }}/bin/pg_config
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: test-${{ matrix.postgresql }}
          path: results
