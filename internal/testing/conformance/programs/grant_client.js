/* global host, console */
// Uses each part of the host client. grant_client.py prints the same.

let reply = await host.get("crm", "/customers/é 7", { query: { q: "a&b" } });
console.log(`${reply.status} ${reply.json().path} ${reply.json().q} ${(await reply.json()).for}`);

reply = await host.post("crm", `/accounts/${host.owner}/notes`, { text: "☃" });
console.log(`${reply.status} ${reply.headers["content-type"]} ${reply.json().text}`);

reply = await host.post("crm", "/accounts/ann/notes", new Uint8Array(256).map((_, i) => i));
console.log(`${reply.status} ${reply.bytes().length} ${reply.bytes().every((byte, i) => byte === i)}`);

reply = await host.post("crm", "/accounts/bob/notes", {});
console.log(`${reply.status} ${reply.json().routes[1]}`);

console.log((await host.get("other-api", "/audience")).text());
await host.get("keyless", "/").catch(() => console.log("no grant"));

const paths = Array.from({ length: 20 }, (_, i) => `/customers/${i}`);
const replies = await Promise.all(paths.map((path) => host.get("crm", path)));
console.log(String(replies.filter((reply, i) => reply.json().path === paths[i]).length));
