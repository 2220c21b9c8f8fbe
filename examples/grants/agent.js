/* global host, console */
// The same as agent.py, for Node or the built-in engine.

const customer = (await host.get("crm", "/customers/7")).json();
console.log(customer.name);
for (const account of ["acme", "rival"]) {
  const reply = await host.post("crm", `/accounts/${account}/notes`, { text: "Renewal is due" });
  console.log(reply.status, reply.json().saved ?? reply.json().detail);
}
