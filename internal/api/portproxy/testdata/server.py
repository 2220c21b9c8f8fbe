"""Serves the test's pages on port 8000, and the same over IPv6 on port 8006 where there is that."""

import contextlib
import http.server
import json
import socket
import threading


class Pages(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    seen = []

    def do_GET(self):
        if self.path != "/seen":
            self.seen.append(f"{self.command} {self.path}")
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Go on\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
            for line in self.rfile:
                self.wfile.write(line)
        elif self.path == "/stream":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
            self.rfile.read()
        else:
            body = json.dumps({"headers": str(self.headers), "peer": self.client_address[1], "seen": self.seen})
            self.send_response(200)
            self.send_header("Content-Type", "text/javascript" if self.path.endswith(".js") else "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Access-Control-Allow-Origin", self.headers["Origin"] or "*")
            self.send_header("Access-Control-Allow-Credentials", "true")
            self.send_header("Set-Cookie", "mine=1; dOmain=localhost; Path=/")
            self.send_header("Set-Cookie", "brig-link=forged; Path=/")
            self.end_headers()
            self.wfile.write(body.encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Six(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6


threading.Thread(target=http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Pages).serve_forever, daemon=True).start()
with contextlib.suppress(OSError):
    threading.Thread(target=Six(("::1", 8006), Pages).serve_forever, daemon=True).start()
    print("six")
