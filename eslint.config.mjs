import js from "@eslint/js";
import globals from "globals";

export default [
  // The SDKs have their own set-up, and test data is often wrong on purpose.
  { ignores: ["sdk/", "site/recorded/", "**/testdata/", "**/.venv/"] },
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": ["error", { destructuring: "all" }] } },
  { ignores: ["exam/page/*.js", "site/*.js"], languageOptions: { globals: globals.node } },
  { files: ["exam/page/*.js", "site/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
];
