// Every Node program, warm or cold, loads this with --require. Node makes a pipe non-blocking once it wraps it,
// so that fs.writeSync would write only a part, and process.exit would drop whatever is still queued.
"use strict";
delete require.cache[__filename];
for (const name of ["stdout", "stderr"]) {
  const own = Object.getOwnPropertyDescriptor(process, name);
  let made = false;
  const get = () => {
    const stream = own.get.call(process);
    if (!made && stream._handle && stream._handle.setBlocking) stream._handle.setBlocking(true);
    made = true;
    return stream;
  };
  if (own && own.get && own.configurable) Object.defineProperty(process, name, { ...own, get });
}
