#!/bin/sh
# Installs whichever system packages are missing. It needs root only when one is.
set -eu
PYTHON=${PYTHON:-python3}
PATH=$PATH:/usr/sbin:/sbin

has() { command -v "$1" >/dev/null 2>&1; }

if has "$PYTHON" && ! "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    echo "spraylab needs Python 3.10 or later; name one with: make PYTHON=python3.12" >&2
    exit 2
fi
# Elsewhere there is no Mininet, and `simulate` needs nothing from the system.
[ "$(uname)" = Linux ] || exit 0

missing=
has mnexec || missing="$missing mininet"
has ip || missing="$missing iproute2"
has unshare || missing="$missing util-linux"
"$PYTHON" -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
# Without these the core runs as plain Python, so they are wanted only where they are easy to get.
if has apt-get && { [ "$(id -u)" = 0 ] || has sudo; }; then
    has "${CC:-cc}" || missing="$missing gcc libc6-dev"
    header=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null || true)
    [ -f "$header/Python.h" ] || dpkg -s python3-dev >/dev/null 2>&1 || missing="$missing python3-dev"
fi
if [ "${1:-}" = test ] && has apt-get; then
    has tshark || missing="$missing tshark"
    # Ubuntu's Chromium is a snap, which is not ours to install; the browser tests skip without it.
    has chromium || has google-chrome || grep -qi ubuntu /etc/os-release || missing="$missing chromium"
fi
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
if ! has apt-get || { [ -n "$sudo" ] && ! has sudo; }; then
    echo "Install these packages as root, then try again:$missing" >&2
    exit 2
fi
echo "Installing:$missing"
$sudo apt-get update -qq
# Without recommendations: Mininet's would start Open vSwitch, which spraylab does not use.
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
