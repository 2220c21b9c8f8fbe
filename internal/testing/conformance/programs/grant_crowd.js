/* global console, process */
// Opens more connections than a sandbox's channel carries at once, and never closes one.
import http from "node:http";

const agent = new http.Agent({ keepAlive: true });
const get = (path) =>
  new Promise((resolve) => {
    http.get(process.env.BRIG_GRANT_CRM_URL + path, { agent }, (reply) => resolve(reply.resume().statusCode));
  });
const statuses = await Promise.all(Array.from({ length: 80 }, (_, i) => get(`/customers/${i}`)));
console.log(String(statuses.filter((status) => status === 200).length));
