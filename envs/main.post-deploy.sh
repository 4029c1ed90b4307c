#!/usr/bin/env bash
# pyradiomics has no wheel for this Python, and its build script calls two
# configparser names that Python 3.12 removed: lend them to the build alone.
set -euo pipefail
patch=$(mktemp -d)
trap 'rm -rf "$patch"' EXIT
cat >"$patch/sitecustomize.py" <<'PYTHON'
import configparser

configparser.SafeConfigParser = configparser.ConfigParser
configparser.ConfigParser.readfp = configparser.ConfigParser.read_file
PYTHON
PYTHONPATH="$patch" python -m pip install --no-cache-dir --no-build-isolation --no-deps pyradiomics==3.0.1
