import { readFileSync } from "fs";
import { type Shape, area } from "./lib/shapes";
enum Unit { Metre = "m" }
class Tree<T> { constructor(public value: T, readonly left?: Tree<T>) {} static leaf = () => new Tree(0); }
const square = { side: 3 } satisfies Shape;
if (require.main === module) console.log(area(square), Unit.Metre, Tree.leaf(), readFileSync("data.json").length, require("os").EOL);
