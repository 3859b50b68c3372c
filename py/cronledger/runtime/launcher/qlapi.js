// QLAPI, loaded when a script first touches it.
"use strict";

const fs = require("fs");
const http = require("http");

const METHODS = `
  getEnvs getEnvById createEnv updateEnv deleteEnvs enableEnvs disableEnvs moveEnv updateEnvNames
  systemNotify getCronDetail createCron updateCron deleteCrons getCrons getCronById enableCrons
  disableCrons runCrons`
  .trim()
  .split(/\s+/);
const PATIENCE_MS = 30000;

// In the form of the gRPC error that the panel throws.
function failure(details) {
  return Object.assign(new Error(`2 UNKNOWN: ${details}`), { code: 2, details });
}

function call(socketPath, token, method, argument) {
  return new Promise((resolve, reject) => {
    const body = JSON.stringify(argument ?? {});
    const headers = { Authorization: `Bearer ${token}`, "Content-Length": Buffer.byteLength(body) };
    const options = { socketPath, path: `/qlapi/${method}`, method: "POST", headers, agent: false };
    const request = http.request({ ...options, timeout: PATIENCE_MS }, async (response) => {
      try {
        const answer = await require("stream/consumers").json(response);
        if (response.statusCode === 200) resolve(answer);
        else reject(failure(answer.message));
      } catch (error) {
        reject(failure(error.message));
      }
    });
    request.on("timeout", () => request.destroy(new Error("cronledger did not answer")));
    request.on("error", (error) => reject(failure(error.message)));
    request.end(body);
  });
}

module.exports = (socketPath, token) => {
  const api = { close() {} };
  for (const method of METHODS) {
    api[method] = (argument) => call(socketPath, token, method, argument);
  }
  // The panel's own notifier, which reads its channels from variables. Without it, ours.
  api.notify = async (title, content, settings) => {
    const notifier = process.env.file_notify_js;
    if (fs.existsSync(notifier)) await require(notifier).sendNotify(title, content, settings);
    else await api.systemNotify({ title, content });
  };
  return api;
};
