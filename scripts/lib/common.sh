# shellcheck shell=bash
# What every script shares: where the checkout and the cache are, and how to fail.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# Tests run programs from the cache as other users, who cannot enter root's home.
if [[ -n ${BRAID_CACHE:-} ]]; then
	cache=$BRAID_CACHE
elif ((EUID == 0)); then
	cache=/var/cache/braid-dev
else
	cache=${XDG_CACHE_HOME:-$HOME/.cache}/braid
fi
export root cache

# scripts/setup links the SDK here, wherever it was found or installed.
dotnet_root=$cache/dotnet10/lib/dotnet
export dotnet_root
export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=false

say() {
	echo "${0##*/}: $*" >&2
}

die() {
	say "$@"
	exit 1
}

# Prints a short hash of the names and contents of the files given.
content_hash() {
	sha256sum -- "$@" | sha256sum | cut -c1-16
}
