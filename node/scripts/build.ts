// Builds the addon for this system into prebuilds/, unless --no-addon is given, and compiles lib/ into dist/.
// PROFILE, CARGO and CARGO_TARGET_DIR are read as by the C library's Makefile.

import { execFileSync, execSync, type StdioOptions } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, posix } from "node:path";

const { PROFILE = "release", CARGO = "cargo", CARGO_TARGET_DIR = "../target" } = process.env;
const LIBRARY_NAMES: Record<string, string> = { darwin: "libadaline_node.dylib", win32: "adaline_node.dll" };
// `npm pack` prints the archive's name on standard output, so the tools write to standard error.
const stdio: StdioOptions = ["ignore", 2, 2];

process.chdir(join(import.meta.dirname, ".."));

if (!process.argv.includes("--no-addon")) {
  execFileSync(CARGO, ["build", "--package", "adaline-node", "--profile", PROFILE], { stdio });
  const libraryName = LIBRARY_NAMES[process.platform] ?? "libadaline_node.so";
  const addonPath = `prebuilds/${process.platform}-${process.arch}.node`;
  mkdirSync("prebuilds", { recursive: true });
  // Overwriting a loaded library in place would crash the process that loaded it.
  rmSync(addonPath, { force: true });
  copyFileSync(join(CARGO_TARGET_DIR, PROFILE === "dev" ? "debug" : PROFILE, libraryName), addonPath);
}

if (!existsSync("node_modules/typescript")) {
  execSync("npm ci --include=dev --no-dry-run", { stdio });
}
rmSync("dist", { recursive: true, force: true });
execSync("npm run --silent compile", { stdio });

// The archive contains no other page, so each relative link becomes its text and the path of its target.
const readme = readFileSync("../docs/node.md", "utf8").replaceAll(
  /\[([^\]]+)\]\((?!#|https?:)([^)]+)\)/g,
  (_, text, target) => `${text} (\`${posix.join("docs", target)}\`)`,
);
writeFileSync("README.md", `${readme}\nPaths such as \`docs/rust.md\` are in Adaline's source repository.\n`);
for (const name of ["LICENSE-APACHE", "LICENSE-MIT"]) {
  copyFileSync(join("..", name), name);
}
