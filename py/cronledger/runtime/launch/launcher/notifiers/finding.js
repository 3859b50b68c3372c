// Which sendNotify.js a script gets. The built-in one is the last choice.
"use strict";

const fs = require("fs");
const path = require("path");

const STAND_IN = path.join(__dirname, "stand_in.js");

// Returns null for a file that cannot be read, as a sandbox may see one that is closed to it.
function textOf(file) {
  try {
    return fs.readFileSync(file, "utf8");
  } catch {
    return null;
  }
}

const canRead = (file) => textOf(file) !== null;

// Returns the notifier beside the file that asks, or else the nearest above it among the scripts.
function nearest(asker) {
  let folder = path.dirname(asker);
  const { TASK_SCRIPTS: scripts = "" } = process.env;
  const top = fs.existsSync(scripts) && fs.realpathSync(scripts);
  const folders = [];
  for (; top && folder.startsWith(`${top}/`); folder = path.dirname(folder)) folders.push(folder);
  if (top) folders.push(top);
  const files = folders.map((each) => path.join(each, "sendNotify.js"));
  return files.find((file) => file !== asker && canRead(file)) ?? STAND_IN;
}

// Resolves a `require` of the notifier. `usual` is Node's own search.
function resolve(usual, parent) {
  try {
    const found = usual();
    if (canRead(found)) return found;
  } catch (error) {
    if (error.code !== "MODULE_NOT_FOUND") throw error;
  }
  return nearest(parent?.filename ?? path.resolve("[eval]"));
}

// Returns what a stand-in exports. It must not hide a notifier of another form, or one in `deps`.
function load(folder) {
  const others = ["sendNotify.cjs", "sendNotify/index.js"].map((name) => path.join(folder, name));
  if (require.extensions[".ts"]) others.push(path.join(folder, "sendNotify.ts"));
  if (process.env.dir_dep) others.push(path.join(process.env.dir_dep, "sendNotify.js"));
  const other = others.find((file) => textOf(file)?.includes("cronledger.notifier") === false);
  return require(other ?? "./sendNotify.js");
}

module.exports = { canRead, load, nearest, resolve };
