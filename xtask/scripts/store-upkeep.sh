# Runs the daemon on the store $1 until that `fits` in the default limit, or until its upkeep is `done`,
# as $2 says. The daemon is then killed, and any window of its own is removed.
set -eu
# The retention leaves time to make a week of history, and to measure it.
printf 'store = "%s"\nwindow = "10m"\nretention = "30d"\npids = [%d]\n' "$1" $$ >upkeep.toml
: >upkeep.log
fp-profile daemon -v --config upkeep.toml 2>upkeep.log &
daemon=$!
trap 'kill -9 $daemon; wait $daemon 2>/dev/null || find "$1/windows" -type f ! -name "*-10000ms.*" -delete' EXIT
until grep -q 'upkeep is done' upkeep.log; do
    [ "$2" = fits ] && [ "$(du -sk "$1" 2>/dev/null | cut -f1)" -lt $((1 << 20)) ] && break
    kill -0 $daemon
    sleep 1
done
