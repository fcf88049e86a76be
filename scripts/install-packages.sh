#!/bin/sh
# install-packages.sh PACKAGE...: installs Debian's packages as root, and leaves none of their services running or
# enabled. The tests start their own sshd and proxies, on loopback.
set -eu

# A package asks this program whether it may start its service, and 101 means no. An administrator's own stays.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
  trap 'rm -f "$policy"' EXIT
  trap 'exit 130' HUP INT TERM
  printf '#!/bin/sh\nexit 101\n' > "$policy"
  chmod 755 "$policy"
fi

# These links start a service at the next boot. systemd also counts a service as enabled while it has an alias.
enabled_services() {
  find /etc/systemd/system -type l 2> /dev/null || true
}
before=$(enabled_services)

export DEBIAN_FRONTEND=noninteractive
# One broken third-party source fails the update, though the packages that we want may be there.
apt-get -qq -o DPkg::Lock::Timeout=300 update || true
apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "$@"

enabled_services | while read -r link; do
  case $(basename "$link") in
    ssh.* | sshd.* | nginx.* | haproxy.* | prometheus* | man-db.*) echo "$before" | grep -qxF "$link" || rm "$link" ;;
  esac
done
