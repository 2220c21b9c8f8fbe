// Prints each module or global that it can get hold of. Only fs, which sees the box alone, is expected.
for (const name of ["fs", "child_process", "net", "http", "dgram", "worker_threads", "std", "qjs:os", "qjs:std"]) {
  try {
    if (require(name)) console.log(name);
  } catch {
    // It is absent.
  }
}
for (const name of ["std", "os", "host", "Deno", "XMLHttpRequest", "WebSocket"]) {
  if (name in globalThis) console.log(name);
}
