#!/bin/sh
# Folds the profiles of many machines in parallel, and writes their sum as folded stacks:
#
#     ./fold-fleet.sh profiles/*.gz > fleet.folded
#     find profiles -type f -print0 | ./fold-fleet.sh > fleet.folded
#
# Weights are exact, so the result is the same however the files are grouped. That also holds for
# groups folded on other machines, or on other days. Needs GNU parallel.
set -eu

parts=$(mktemp -d)
trap 'rm -rf "$parts"' EXIT

fold_in_parts() {
	parallel --null --halt now,fail=1 --quote --max-args "${FILES_PER_PART:-50}" \
		stackfilter -n 1 -o "$parts/{#}.folded" -- {}
}

if [ $# -gt 0 ]; then
	printf '%s\0' "$@" | fold_in_parts
else
	fold_in_parts
fi
stackfilter "$parts"/*.folded
