"""Tries each way to the hosts of the case networks/hosts, and prints what came of it."""

import json
import socket
import sys
import urllib.error
import urllib.request

web, neighbour, echo = sys.argv[1:4]
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
proxied = urllib.request.build_opener()


def get(opener, url):
    try:
        return opener.open(url).read().decode()
    except urllib.error.HTTPError as error:
        return str(error.code)
    except OSError:
        return "failed"


def converse():
    try:
        conn = socket.create_connection(("echo.test", int(echo)))
    except OSError:
        return "failed"
    greeting = conn.recv(6)
    conn.sendall(b"\0ping")
    conn.shutdown(socket.SHUT_WR)
    return (greeting + conn.makefile("rb").read()).decode()


print(json.dumps({
    "proxied": get(proxied, f"http://web.test:{web}/"),
    "proxied to another port": get(proxied, f"http://web.test:{neighbour}/"),
    "proxied to another host": get(proxied, f"http://neighbour.test:{neighbour}/"),
    "direct": get(direct, f"http://web.test:{web}/"),
    "direct to another port": get(direct, f"http://web.test:{neighbour}/"),
    "direct to another host": get(direct, f"http://neighbour.test:{neighbour}/"),
    "direct to loopback": get(direct, f"http://127.0.0.1:{neighbour}/"),
    "tcp": converse(),
}))
