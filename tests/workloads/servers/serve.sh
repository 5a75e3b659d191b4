#!/bin/bash
# serve.sh KIND NAME: runs a server with a planted wait, and its load, until stdin ends.
# KIND is go, fastapi, django, jetty or postgres, and `fp-profile --name NAME` finds the server.
# Works in the current folder, and creates `ready` there once the wait is under way.
set -eu
kind=$1 name=$2 here=$(dirname "$(readlink -f "$0")")
# A Python with the packages of requirements.txt
python=${SERVER_PYTHON:-python3}
export PYTHONPATH=$here PYTHONDONTWRITEBYTECODE=1
export PGHOST=$PWD PGDATABASE=postgres PGUSER=shop
PATH=$(printf '%s:' /usr/lib/postgresql/*/bin)$PATH
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
trap exit INT TERM

wait_until() {
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < 110)) || { echo "gave up on: $*" >&2; exit 1; }
        sleep 0.1
    done
}

start_postgres() {
    # PostgreSQL refuses to run as root.
    local as_user=(unshare --user --map-user=1 --ipc)
    "${as_user[@]}" initdb -N -U shop -A trust -D data >/dev/null
    ln -s "$(command -v postgres)" "$1"
    "${as_user[@]}" "./$1" -D data -F -h '' -k "$PGHOST" &
    wait_until pg_isready
}

# Lets a Python program run under the name that was asked for.
script() { echo "import runpy; runpy.run_module('$1', run_name='__main__')" >"$name"; }
free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
load() { python3 "$here/load.py" "$port" "$@" & }
port=$(free_port)

case $kind in
go)
    CGO_ENABLED=0 go build -ldflags='-s -w' -o "$name" "$here/events.go"
    "./$name" "127.0.0.1:$port" &
    load /publish 4 50
    ;;
fastapi)
    start_postgres database
    script uvicorn
    "$python" "./$name" orders:app --port "$port" --log-level warning --timeout-keep-alive 3600 &
    load /orders 4 50
    ;;
django)
    script gunicorn
    python3 "$here/rates.py" &
    wait_until test -s rates.port
    "$python" "./$name" prices:application -b "127.0.0.1:$port" -w 2 --threads 8 --keep-alive 3600 \
        --graceful-timeout 1 --log-level warning &
    load /price 3 20
    ;;
jetty)
    jars=$(printf '/usr/share/java/%s.jar:' jetty9-{server,http,io,util} servlet-api).
    javac -cp "$jars" -d . "$here/Stock.java"
    ln -s "$(command -v java)" "$name"
    "./$name" -cp "$jars" com.shop.Stock "$port" &
    load /reserve 4 50
    ;;
postgres)
    start_postgres "$name"
    psql -qc 'create table stock as select 1 as item, 0 as count'
    echo 'begin; update stock set count = count + 1; select pg_sleep(0.2); commit;' >reserve.sql
    echo '\sleep 3600 s' >idle.sql
    pgbench -n -T 86400 -c 20 -f idle.sql >/dev/null &
    pgbench -n -T 86400 -c 4 -f reserve.sql >/dev/null &
    is_blocked() { psql -Atc 'select count(*) from pg_locks where not granted' | grep -x 3; }
    wait_until is_blocked
    touch ready
    ;;
esac
wait_until test -e ready
cat >/dev/null
