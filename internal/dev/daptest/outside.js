// Drives an adapter with Microsoft's test client: node outside.js ADAPTER-SCRIPT SCENARIO ARG...
"use strict";
const assert = require("node:assert/strict");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const [adapter, scenario, ...args] = process.argv.slice(2);
const client = new DebugClient("/bin/sh", adapter, "gpudbg");
client.defaultTimeout = 120000;

async function local(frame, name) {
  const scopes = await client.scopesRequest({ frameId: frame.id });
  const locals = await client.variablesRequest({ variablesReference: scopes.body.scopes[0].variablesReference });
  return locals.body.variables.find((variable) => variable.name === name).value;
}

const scenarios = {
  async dump(dump, file, line, name, value) {
    const [, , stack] = await Promise.all([
      client.configurationSequence(),
      client.launch({ dump: [dump] }),
      client.assertStoppedLocation("exception", { line: Number(line) }),
    ]);
    const [top] = stack.body.stackFrames;
    assert.equal(top.source.name, file);
    assert.equal(await local(top, name), value);
  },

  async live(program, path) {
    const stopped = client.waitForEvent("stopped");
    await Promise.all([
      client.waitForEvent("initialized").then(async () => {
        await client.setBreakpointsRequest({ source: { path }, breakpoints: [{ line: 12, condition: "i == 70" }] });
        await client.configurationDoneRequest();
      }),
      client.launch({ program, args: ["app", "saxpy", "-O0"] }),
      client.assertStoppedLocation("breakpoint", { line: 12 }),
    ]);
    const { threadId } = (await stopped).body;
    await Promise.all([client.stepInRequest({ threadId }), client.assertStoppedLocation("step", { line: 5 })]);
    await Promise.all([client.stepOutRequest({ threadId }), client.assertStoppedLocation("step", { line: 12 })]);
    const [, stack] = await Promise.all([client.nextRequest({ threadId }), client.assertStoppedLocation("step", { line: 13 })]);
    assert.equal(await local(stack.body.stackFrames[0], "scaled"), "140");
    const [, exited] = await Promise.all([client.continueRequest({ threadId }), client.waitForEvent("exited"), client.waitForEvent("terminated")]);
    assert.equal(exited.body.exitCode, 0);
  },
};

client
  .start()
  .then(() => scenarios[scenario](...args))
  .catch((error) => {
    console.error(error);
    process.exitCode = 1;
  })
  .then(() => client.stop())
  .then(() => process.exit());
