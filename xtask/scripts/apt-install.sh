#!/bin/sh
# Installs packages, as root, so that their services run neither now nor at the next boot.
set -eu

# Package scripts ask this program before they start a service; 101 means no.
policy=/usr/sbin/policy-rc.d
saved=$policy.before-fp-profile
restore() {
    rm -f "$policy"
    if [ -e "$saved" ]; then mv "$saved" "$policy"; fi
}
if [ -e "$policy" ] && [ ! -e "$saved" ]; then mv "$policy" "$saved"; fi
trap restore EXIT
trap 'exit 1' HUP INT TERM
printf '#!/bin/sh\nexit 101\n' >"$policy"
chmod 755 "$policy"

DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove \
    -o DPkg::Lock::Timeout=300 "$@"

for package; do
    if [ -d /run/systemd/system ] && [ -e "/lib/systemd/system/$package.service" ]; then
        systemctl disable "$package.service"
    fi
done
