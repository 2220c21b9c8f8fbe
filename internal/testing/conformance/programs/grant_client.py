"""Uses each part of the host client. grant_client.js prints the same."""

from concurrent.futures import ThreadPoolExecutor

import host

reply = host.get("crm", "/customers/é 7", params={"q": "a&b"})
print(reply.status, reply.json()["path"], reply.json()["q"], reply.json()["for"])

reply = host.post("crm", f"/accounts/{host.owner}/notes", json={"text": "☃"})
print(reply.status, reply.headers["Content-Type"], reply.json()["text"])

reply = host.post("crm", "/accounts/ann/notes", data=bytes(range(256)))
print(reply.status, len(reply.content), str(reply.content == bytes(range(256))).lower())

reply = host.post("crm", "/accounts/bob/notes", {})
print(reply.status, reply.json()["routes"][1])

print(host.get("other-api", "/audience").text)
try:
    host.get("keyless", "/")
except LookupError:
    print("no grant")

with ThreadPoolExecutor(4) as pool:
    paths = [f"/customers/{i}" for i in range(20)]
    print(sum(pool.map(lambda path: host.get("crm", path).json()["path"] == path, paths)))
