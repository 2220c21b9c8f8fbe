// Turns a cell into scripts whose declarations are globals, so that they last and can be made again, and
// whose top level may await. Every line keeps its number.
"use strict";

const acorn = require("internal/deps/acorn/acorn/dist/acorn");

const FUNCTIONS = new Set(["FunctionDeclaration", "FunctionExpression", "ArrowFunctionExpression", "StaticBlock"]);

function namesIn(pattern) {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern.name];
    case "ObjectPattern":
      return pattern.properties.flatMap((p) => namesIn(p.value ?? p));
    case "ArrayPattern":
      return pattern.elements.flatMap(namesIn);
    case "AssignmentPattern":
      return namesIn(pattern.left);
    case "RestElement":
      return namesIn(pattern.argument);
    default:
      return [];
  }
}

const blank = (text) => text.replace(/[^\n]/g, " ");

/**
 * @param {string} source
 * @returns {{names: string[], functions: string, body: string}} `functions` is a script that declares the
 * cell's functions. `body` is that of an async function, which returns [the last expression]. Both use `$cell`.
 */
module.exports = function rewrite(source) {
  source = source.replace(/^#!/, "//");
  const tree = acorn.parse(source, {
    ecmaVersion: "latest",
    allowAwaitOutsideFunction: true,
    allowImportExportEverywhere: true,
    preserveParens: true,
  });
  const names = [];
  const declared = [];

  // Returns a node's text with its children's rewritten. `top` is false inside a function.
  function inside(node, top, start = node.start, end = node.end) {
    const children = Object.values(node)
      .flat()
      .filter((child) => typeof child?.type === "string" && child.start >= start && child.end <= end)
      .sort((a, b) => a.start - b.start || b.end - a.end);
    let text = "";
    for (const child of children) {
      if (child.start < start) continue; // a shorthand property is its own key
      text += source.slice(start, child.start) + emit(child, node, top);
      start = child.end;
    }
    return text + source.slice(start, end);
  }

  function emit(node, parent, top) {
    if (node.type === "ImportExpression") return "$cell.import" + inside(node, top, node.start + "import".length);
    if (node.type === "MetaProperty" && node.meta.name === "import") return "$cell.meta" + lines(node.start, node.end);
    if (FUNCTIONS.has(node.type)) return inside(node, false);
    if (top && node.type === "AwaitExpression") return `await $cell.wait(${inside(node, top, node.start + "await".length)})`;
    if (top && parent.type === "ForOfStatement" && parent.await && parent.right === node) {
      return `$cell.each(${emit(node, tree, top)})`;
    }
    if (top && node.type === "VariableDeclaration" && node.kind === "var") return assignments(node, parent);
    return inside(node, top);
  }

  function assignments(node, parent) {
    names.push(...node.declarations.flatMap((d) => namesIn(d.id)));
    if (parent.left === node) return inside(node, true, node.declarations[0].start);
    let at = node.start;
    const parts = node.declarations.map((d) => {
      const gap = source.slice(at, d.start).replace(/[^\n]/g, "");
      at = d.end;
      return gap + inside(d, true) + (d.init || node.kind === "var" ? "" : " = undefined");
    });
    return `void (${parts.join(", ")})${parent.init === node ? "" : ";"}${source.slice(at, node.end).replace(/[^\n]/g, "")}`;
  }

  function importing(node) {
    const quote = JSON.stringify;
    const wanted = node.specifiers.map((s) => {
      names.push(s.local.name);
      if (s.type === "ImportNamespaceSpecifier") return "*";
      return s.type === "ImportDefaultSpecifier" ? "default" : (s.imported.name ?? s.imported.value);
    });
    const attributes = Object.fromEntries((node.attributes ?? []).map((a) => [a.key.name ?? a.key.value, a.value.value]));
    const call = `$cell.pick(${quote(node.source.value)}, ${quote(wanted)}, ${quote(attributes)})`;
    return `void ([${node.specifiers.map((s) => s.local.name)}] = await $cell.wait(${call}));${lines(node.start, node.end)}`;
  }

  const lines = (start, end) => source.slice(start, end).replace(/[^\n]/g, "");

  function statement(node, isLast) {
    switch (node.type) {
      case "VariableDeclaration":
        return node.kind.includes("using") ? inside(node, true) : assignments(node, tree);
      case "FunctionDeclaration":
        if (node.id) declared.push(node);
        return ";" + lines(node.start, node.end);
      case "ClassDeclaration":
        if (!node.id) return `void (${inside(node, true)});`;
        names.push(node.id.name);
        return `${node.id.name} = ${inside(node, true)};`;
      case "ImportDeclaration":
        return importing(node);
      case "ExportNamedDeclaration":
      case "ExportDefaultDeclaration":
      case "ExportAllDeclaration": {
        const inner = node.declaration;
        if (!inner) return ";" + lines(node.start, node.end);
        const text = inner.type.endsWith("Declaration") ? statement(inner, false) : `void (${emit(inner, node, true)});`;
        return lines(node.start, inner.start) + text;
      }
      case "ExpressionStatement":
        return isLast ? `return [(${emit(node.expression, node, true)})];` : inside(node, true);
      default:
        return emit(node, tree, true);
    }
  }

  const last = tree.body.findLast((node) => node.type !== "EmptyStatement");
  let body = "";
  let at = 0;
  for (const node of tree.body) {
    body += source.slice(at, node.start) + statement(node, node === last);
    at = node.end;
  }
  let functions = tree.body[0]?.directive === "use strict" && declared.length > 0 ? '"use strict";' : "";
  at = 0;
  for (const node of declared) {
    functions += blank(source.slice(at, node.start)) + inside(node, false);
    at = node.end;
  }
  return { names, functions, body };
};
