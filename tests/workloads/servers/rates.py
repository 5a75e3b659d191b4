"""A slow service. Writes its port to `rates.port`."""

import http.server
import pathlib
import time


class Rates(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.2)
        self.send_response_only(200)
        self.end_headers()


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Rates)
pathlib.Path("rates.port").write_text(str(server.server_port))
server.serve_forever()
