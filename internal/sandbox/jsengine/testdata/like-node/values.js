class Point { constructor() { this.x = 1; this.y = -0; } }
const loop = { name: "loop" };
loop.self = loop;
console.log(1, "a", null, undefined, true, 10n, Symbol("s"), [], {}, [[1, 2], ["it's", "a\nb"]], new Point(), Point, () => 1);
console.log({ a: { b: { c: { d: 1 } } }, "x-y": [1, , 3], get g() { return 1; } });
console.log(new Map([["k", { v: 1 }]]), new Set([1, 2]), new Map(), new Uint8Array(3), Buffer.from("hi"), /a/g, new Date(0), loop, Object.create(null));
console.log(Array.from({ length: 30 }, (_, i) => i * i), Array.from({ length: 120 }, (_, i) => i % 7), "abcdefghijklmnop".split(""));
console.log([{ id: 1, name: "Ada Lovelace", tags: ["mathematics", "engines"] }, { id: 2, name: "Alan Turing", tags: ["logic", "ciphers", "more"] }]);
console.log("%s has %d of %j, 100%", "she", 42.5, { a: 1 }, "left over");
console.table([{ a: 1, b: "x" }, { a: 22 }]);
console.group("group");
console.log("in\nside");
console.groupEnd();
console.log("héllo \u{1F600} \ud800", 0.1 + 0.2, 1e21, structuredClone(loop).self.name, new Date(0).getTimezoneOffset());
console.log("x".repeat(65535) + "\u{1F600}");
