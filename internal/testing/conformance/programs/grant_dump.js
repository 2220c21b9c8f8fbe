/* global host, console */
// Prints every reply and global in which a grant's secrets could show.

for (const path of ["/customers/7", "/admin", "/special/moved", "/special/drop", "/special/echo", "/customers/7"]) {
  const reply = await host.get("crm", path);
  console.log(reply.status, JSON.stringify(reply.headers), reply.text());
}
for (const name of Object.getOwnPropertyNames(globalThis)) console.log(name, globalThis[name]);
console.log(JSON.stringify(globalThis.process?.env ?? {}));
