// Every Node that a task starts loads this. Only the first acts on each TASK_ variable.
"use strict";

const fs = require("fs");

function take(name) {
  const value = process.env[name];
  delete process.env[name];
  return value;
}

function receiveLongVariables(path) {
  for (const entry of fs.readFileSync(path, "utf8").split("\0").slice(0, -1)) {
    const name = entry.slice(0, entry.indexOf("="));
    process.env[name] ??= entry.slice(name.length + 1);
  }
  // Linux would start no child process with them. Every way to start one ends in these two.
  const { ChildProcess } = require("child_process");
  for (const starter of [ChildProcess.prototype, process.binding("spawn_sync")]) {
    const spawn = starter.spawn;
    starter.spawn = function (options) {
      options.envPairs &&= options.envPairs.filter((pair) => Buffer.byteLength(pair) < 131072);
      return spawn.call(this, options);
    };
  }
}

// Runs task_before.js as if from the config folder, so that it finds the modules beside it.
function runHook(path) {
  const Module = require("module");
  const place = process.env.file_task_before_js;
  const hook = new Module(place, module);
  hook.filename = place;
  hook.paths = Module._nodeModulePaths(require("path").dirname(place));
  // Outside of a sandbox it runs without the script, whose name it may still want.
  const [main, script] = [process.argv[1], take("TASK_SCRIPT")];
  if (script) process.argv[1] = script;
  try {
    hook._compile(fs.readFileSync(path, "utf8"), place);
  } catch (error) {
    console.error("task: task_before.js failed:", error);
  }
  if (script) process.argv[1] = main;
}

// Records which variables the script reads, so that the owner sees what it uses and lacks.
function noteAsks(path) {
  try {
    if (!fs.readlinkSync(path).startsWith("/memfd:TASK_ASKED")) return;
  } catch {
    return; // its parent has closed it
  }
  const [file, noted, real] = [fs.openSync(path, "a"), new Set(), process.env];
  let listed = new Set(); // to copy all of them, as for a child process, is to ask for none
  function note(name) {
    if (typeof name !== "string" || listed.delete(name) || noted.has(name)) return;
    noted.add(name);
    try {
      fs.writeSync(file, `${name}\0`);
    } catch {}
  }
  process.env = new Proxy(real, {
    get: (_, name) => (note(name), real[name]),
    set: (_, name, value) => Reflect.set(real, name, value),
    ownKeys: () => [...(listed = new Set(Reflect.ownKeys(real)))],
  });
}

// Makes os.userInfo know the sandbox's user id, which may have no line in /etc/passwd.
function nameTheUser() {
  const { USER: username, HOME: homedir } = process.env;
  const [uid, gid] = [process.getuid(), process.getgid()];
  require("os").userInfo = () => ({ uid, gid, username, homedir, shell: "/bin/sh" });
}

function chooseAccounts([mode, name, ...ranges]) {
  const accounts = process.env[name] ? process.env[name].split("&") : [];
  const numbers = ranges.flatMap((range) => {
    const [first, last] = range.replaceAll("max", accounts.length).split("-").map(Number);
    const within = accounts
      .map((_, index) => index + 1)
      .filter((number) => number >= Math.min(first, last) && number <= Math.max(first, last));
    return first <= last ? within : within.reverse();
  });
  if (numbers.length === 0) {
    console.error(`task: ${name} has no such account`);
    process.exit(mode === "conc" ? 0 : 1); // a hook may leave out one of several
  }
  process.env[name] = [...new Set(numbers)].map((number) => accounts[number - 1]).join("&");
}

const [longVariables, hook, accounts, isScript] = [
  "TASK_LONG_VARIABLES",
  "TASK_LANGUAGE_HOOK",
  "TASK_ACCOUNTS",
  "TASK_IS_SCRIPT",
].map(take);

function offerQlapi(socketPath, token) {
  let api;
  Object.defineProperty(globalThis, "QLAPI", {
    configurable: true,
    get: () => (api ??= require("./qlapi.js")(socketPath, token)),
    set: (own) => (api = own),
  });
}

// Gives our notifier to the stand-ins, and to a script that has no sendNotify.js where it looks.
function offerNotifier() {
  const [Module, finding] = [require("module"), () => require("./notifiers/finding.js")];
  const resolve = Module._resolveFilename;
  globalThis[Symbol.for("cronledger.notifier")] = (folder) => finding().load(folder);
  Module._resolveFilename = function (request, parent, ...rest) {
    const usual = () => resolve.call(this, request, parent, ...rest);
    return /(^|\/)sendNotify(\.js)?$/.test(request) ? finding().resolve(usual, parent) : usual();
  };
}

// `import` does not look in NODE_PATH, nor ask for the notifier. Its resolver takes a thread and
// doubles Node's start, so it waits for the first file that may import.
function resolveImportsWhenNeeded() {
  const [Module, imports] = [require("module"), /\bimport\b|\bfrom\s*["']/];
  const compile = Module.prototype._compile;
  let isRegistered = false;
  function register() {
    isRegistered = true;
    if (!require("worker_threads").isMainThread) return; // asked only now, since it loads slowly
    Module.register?.(require("url").pathToFileURL(`${__dirname}/resolve.mjs`));
  }
  try {
    // A main file that is an ES module never comes to _compile.
    if (imports.test(fs.readFileSync(process.argv[1], "latin1"))) return register();
  } catch {
    return register(); // as with `node -e`
  }
  Module.prototype._compile = function (text, file, ...rest) {
    const isAScript = !file.includes("/node_modules/") && !file.startsWith(__dirname);
    if (!isRegistered && isAScript && imports.test(text)) register();
    return compile.call(this, text, file, ...rest);
  };
}

offerNotifier();
if (process.env.TASK_API_SOCKET) {
  offerQlapi(process.env.TASK_API_SOCKET, process.env.TASK_API_TOKEN);
}
const mayImport = process.env.TASK_NODE_LIBRARIES || process.argv[1]?.endsWith(".mjs");
if (mayImport) resolveImportsWhenNeeded();
if (longVariables) receiveLongVariables(longVariables);
if (hook) runHook(hook);
if (accounts) chooseAccounts(accounts.split(" "));
if (process.env.TASK_USER_IS_UNLISTED) nameTheUser();
if (process.env.TASK_ASKED) noteAsks(process.env.TASK_ASKED);
if (isScript) {
  // Scripts were written for a panel that goes on after one. Here the run also counts as failed.
  process.on("unhandledRejection", (reason) => {
    console.error("Unhandled rejection:", reason);
    if (process.listenerCount("unhandledRejection") === 1) process.exitCode ||= 1;
  });
}
