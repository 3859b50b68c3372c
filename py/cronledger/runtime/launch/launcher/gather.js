// Writes out the variables as task_before.js has left them, for a script in a sandbox.
"use strict";

const entries = Object.entries(process.env).map(([name, value]) => `${name}=${value}\0`);
require("fs").writeFileSync(process.env.TASK_GATHERED, entries.join(""));
process.exit(0); // whatever the hook has left waiting
