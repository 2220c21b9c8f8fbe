"""Code as a model might write it. It has no network, no key and no address."""

import host

customer = host.get("crm", "/customers/7").json()
print(customer["name"])
for account in ["acme", "rival"]:
    reply = host.post("crm", f"/accounts/{account}/notes", json={"text": "Renewal is due"})
    print(reply.status, reply.json().get("saved") or reply.json()["detail"])
