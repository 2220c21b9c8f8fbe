import js from "@eslint/js";
import globals from "globals";

export default [
  // The SDKs have their own set-up, and test data is often wrong on purpose.
  { ignores: ["sdk/", "site/recorded/", "**/testdata/", "**/.venv/"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: ["error", "smart"],
      "no-redeclare": ["error", { builtinGlobals: false }], // a script may list the globals that it relies on
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
    },
  },
  { ignores: ["exam/page/*.js", "internal/api/console/page/*.js", "site/*.js"], languageOptions: { globals: globals.node } },
  { files: ["exam/page/*.js", "internal/api/console/page/*.js", "site/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["site/test/*.mjs"], languageOptions: { globals: globals.browser } }, // some of their functions run in the page
  {
    // Each is the body of a function, and together they stand in for Node, loose comparisons included.
    files: ["internal/sandbox/jsengine/js/*.js"],
    languageOptions: { sourceType: "commonjs", globals: { core: "readonly", native: "readonly" } },
    rules: { eqeqeq: "off", "no-control-regex": "off" },
  },
  { files: ["internal/egress/broker/clients/host.js"], languageOptions: { sourceType: "script" }, rules: { "no-unused-vars": ["error", { vars: "local" }] } },
];
