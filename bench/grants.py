"""Makes calls on one connection, and prints how many milliseconds they took: grants.py CLIENT CALLS [URL]."""

import http.client
import json
import os
import sys
import time

client, calls = sys.argv[1], int(sys.argv[2])
if client == "host":
    import host

    def get(path: str) -> bytes:
        return bytes(host.get("api", path).content)

else:
    url = sys.argv[3] if len(sys.argv) > 3 else os.environ["BRIG_GRANT_API_URL"]
    connection = http.client.HTTPConnection(url.removeprefix("http://"))

    def get(path: str) -> bytes:
        connection.request("GET", path)
        return connection.getresponse().read()


start = time.perf_counter()
for i in range(calls):
    if json.loads(get(f"/items/{i}"))["id"] != str(i):
        sys.exit("a wrong answer")
print((time.perf_counter() - start) * 1000)
