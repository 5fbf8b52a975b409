# shellcheck shell=bash
# What the other scripts share. Sourcing it enters the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

say() {
	echo "flamekit: $*" >&2
}

# packages GROUP...: their entries in packages.txt.
packages() {
	local group
	for group; do
		awk -v group="$group" '$1 == group { print $2 }' scripts/packages.txt
	done
}

is_installed() {
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Whether Debian or Ubuntu offers the package. Ubuntu has other names for a few optional ones.
is_offered() {
	LC_ALL=C apt-cache policy "$1" | grep 'Candidate: [0-9]' >/dev/null
}

# The packages of the group "build" for other package managers, as each one's command.
declare -A build_commands=(
	[dnf]="dnf install binutils-devel cairo-devel cmake elfutils-devel expat-devel fontconfig-devel
		gcc libdeflate-devel libzstd-devel make pcre2-devel pkgconf-pkg-config xz-devel zlib-devel"
	[pacman]="pacman -S --needed binutils cairo cmake expat fontconfig gcc libdeflate libelf make
		pcre2 pkgconf xz zlib zstd"
	[apk]="apk add binutils-dev cairo-dev cmake elfutils-dev expat-dev fontconfig-dev gcc
		libdeflate-dev linux-headers make musl-dev pcre2-dev pkgconf xz-dev zlib-dev zstd-dev"
)

# name_packages GROUP...: says what to install on a system that is not Debian's kin.
name_packages() {
	local manager group others=()
	for manager in dnf pacman apk ""; do
		[ -z "$manager" ] || ! command -v "$manager" >/dev/null || break
	done
	for group; do
		if [ "$group" = build ] && [ -n "$manager" ]; then
			say "if the build lacks something, run as root: $(xargs <<<"${build_commands[$manager]}")"
		else
			others+=("$group")
		fi
	done
	[ "${#others[@]}" -eq 0 ] || say "this needs your system's equivalents of these Debian" \
		"packages: $(packages "${others[@]}" | xargs)"
}

# install_packages GROUP...: installs what is missing on Debian and Ubuntu, and lists it elsewhere.
install_packages() {
	if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
		name_packages "$@"
		return
	fi
	local package missing=() offered=()
	for package in $(packages "$@"); do
		is_installed "$package" || missing+=("$package")
	done
	[ "${#missing[@]}" -gt 0 ] || return 0
	say "installing these packages with apt-get: ${missing[*]}"
	if ! as_root apt-get update -qq; then
		say "cannot use apt-get; going on without them"
		return
	fi
	for package in "${missing[@]}"; do
		if is_offered "$package"; then
			offered+=("$package")
		else
			say "this system does not offer $package; going on without it"
		fi
	done
	[ "${#offered[@]}" -eq 0 ] || as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends "${offered[@]}" >/dev/null
}

# install_conda_packages [GROUP]: installs each package of the group, by default "conda", in a folder
# of its own, where kit.conda_tool() looks.
install_conda_packages() {
	command -v micromamba >/dev/null || return 0
	local package prefix
	for package in $(packages "${1:-conda}"); do
		prefix=${XDG_CACHE_HOME:-$HOME/.cache}/flamekit/conda/${package%%[=<>]*}
		[ ! -s "$prefix/conda-meta/history" ] || continue
		say "installing $package with micromamba"
		micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$package" ||
			say "cannot install $package; going on without it"
	done
}

# build FOLDER [CMAKE_OPTION...]
build() {
	local folder=$1
	shift
	say "building in $folder"
	cmake -B "$folder" -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF "$@" >/dev/null
	cmake --build "$folder" --parallel "$(nproc)"
}

# python_with MODULE: a Python that has the module. The system's has what apt-get installs.
python_with() {
	local python
	for python in /usr/bin/python3 python3; do
		if "$python" -c "import $1" 2>/dev/null; then
			echo "$python"
			return
		fi
	done
	say "no Python has the module $1"
	return 1
}
