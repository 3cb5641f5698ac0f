// Node's pipes to its children are socket pairs.
const { execFileSync, fork } = require("node:child_process");
const { Worker } = require("node:worker_threads");

if (process.send) {
  process.send("from a fork", () => process.disconnect());
} else {
  console.log(String(execFileSync("cat", { input: "from a pipe" })));
  fork(__filename, { silent: true }).on("message", (message) => {
    console.log(message);
    const source = "require('node:worker_threads').parentPort.postMessage('from a worker')";
    new Worker(source, { eval: true }).on("message", console.log);
  });
}
