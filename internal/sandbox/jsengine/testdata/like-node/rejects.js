(async () => {
  await null;
  throw new RangeError("nobody waits for this");
})();
setTimeout(() => console.log("never"), 1e4);
