"""A small CRM on loopback that takes only JWTs signed with CRM_SECRET: api.py [PORT]."""

import base64
import hmac
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

SECRET = os.environ["CRM_SECRET"].encode()
CUSTOMERS = {"/customers/7": {"id": 7, "name": "Example Ltd", "plan": "team"}}


def verify(token: str) -> dict[str, Any] | None:
    """Returns the claims of a valid token. A real API would leave this to a JWT library."""
    signed, _, signature = token.rpartition(".")
    expected = base64.urlsafe_b64encode(hmac.digest(SECRET, signed.encode(), "sha256")).rstrip(b"=")
    if not hmac.compare_digest(expected, signature.encode()):
        return None
    claims: dict[str, Any] = json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
    return claims if claims["aud"] == "crm" and claims["exp"] > time.time() else None


class Handler(BaseHTTPRequestHandler):
    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        claims = verify(self.headers.get("Authorization", "").removeprefix("Bearer "))
        if claims is None:
            self.reply(401, {"error": "no valid token"})
        elif self.command == "POST" and self.path.endswith("/notes"):
            self.reply(201, {"saved": json.loads(body)["text"], "by": claims["sub"]})
        elif self.path in CUSTOMERS:
            self.reply(200, CUSTOMERS[self.path])
        else:
            self.reply(404, {"error": "not found"})

    do_GET = do_POST = answer

    def reply(self, status: int, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 8741), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
