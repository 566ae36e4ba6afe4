#!/bin/sh
# conda-forge's libduckdb comes without headers. This adds them to the environment $1, from the
# source that DuckDB's makers publish on PyPI.
set -eu
version=$(sed -n 's/^  - libduckdb=//p' environment.yml)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$1/bin/python" -m pip download --quiet --no-deps --no-binary duckdb --dest "$scratch" "duckdb==$version"
rm -rf "$1/include/duckdb"
tar -xzf "$scratch"/*.tar.gz -C "$1/include" --strip-components=5 "duckdb-$version/external/duckdb/src/include"
