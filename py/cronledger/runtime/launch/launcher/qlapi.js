// QLAPI, loaded when a script first touches it.
"use strict";

const fs = require("fs");
const net = require("net");

const METHODS = `
  getEnvs getEnvById createEnv updateEnv deleteEnvs enableEnvs disableEnvs moveEnv updateEnvNames
  systemNotify getCronDetail createCron updateCron deleteCrons getCrons getCronById enableCrons
  disableCrons runCrons`
  .trim()
  .split(/\s+/);
const TIMEOUT_MS = 30000;

// In the form of the gRPC error that the panel throws.
function failure(details) {
  return Object.assign(new Error(`2 UNKNOWN: ${details}`), { code: 2, details });
}

// Not through `http`: scripts send all of that to their proxies, and the token would go along.
function exchange(socketPath, request) {
  return new Promise((resolve, reject) => {
    const socket = new net.Socket();
    const chunks = [];
    socket.setTimeout(TIMEOUT_MS, () => socket.destroy(new Error("cronledger did not answer")));
    socket.on("data", (chunk) => chunks.push(chunk));
    socket.on("end", () => resolve(Buffer.concat(chunks).toString()));
    socket.on("error", reject);
    socket.connect(socketPath, () => socket.write(request));
  });
}

async function call(socketPath, token, method, argument) {
  const body = JSON.stringify(argument ?? {});
  const request = [
    `POST /qlapi/${method} HTTP/1.0`, // whose answer ends with the connection
    `Authorization: Bearer ${token}`,
    `Content-Length: ${Buffer.byteLength(body)}`,
    "",
    body,
  ];
  try {
    const [head, text] = (await exchange(socketPath, request.join("\r\n"))).split("\r\n\r\n");
    if (!text) throw new Error("cronledger did not answer");
    const answer = JSON.parse(text);
    if (head.split(" ")[1] !== "200") throw new Error(answer.message);
    return answer;
  } catch (error) {
    throw failure(error.message);
  }
}

module.exports = (socketPath, token) => {
  const api = { close() {} };
  for (const method of METHODS) {
    api[method] = (argument) => call(socketPath, token, method, argument);
  }
  // The notifier among the scripts, or else the built-in one.
  api.notify = async (title, content, settings) => {
    const own = process.env.file_notify_js;
    const file = fs.existsSync(own) ? own : `${__dirname}/notifiers/sendNotify.js`;
    const loaded = await import(require("url").pathToFileURL(file)); // it may be an ES module
    await (loaded.default?.sendNotify ? loaded.default : loaded).sendNotify(title, content, settings);
  };
  return api;
};
module.exports.call = call;
