// What a dev server does: list its addresses, serve on loopback and watch the tree.
const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");

console.log("lo" in os.networkInterfaces(), os.cpus().length > 0);
const server = http.createServer((_, response) => response.end("served"));
server.listen(0, "localhost", async () => {
  const response = await fetch(`http://localhost:${server.address().port}`);
  console.log(await response.text());
  fs.watch(".", () => process.exit(0));
  fs.writeFileSync("changed", "now");
});
