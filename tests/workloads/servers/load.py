"""load.py PORT PATH BUSY IDLE: BUSY clients keep asking for PATH, and IDLE stay connected."""

import http.client
import sys
import threading
import time

port, path, busy, idle = int(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4])


def get(connection, path):
    connection.request("GET", path)
    response = connection.getresponse()
    response.read()
    assert response.status == 200, response.status


def connect():
    while True:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        try:
            get(connection, "/health")
            return connection
        except ConnectionError:
            time.sleep(0.1)


def keep_asking(connection):
    while True:
        get(connection, path)


connections = [connect() for _ in range(busy + idle)]
for connection in connections[:busy]:
    threading.Thread(target=keep_asking, args=[connection], daemon=True).start()
open("ready", "w").close()
threading.Event().wait()
