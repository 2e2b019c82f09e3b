// Usage: node client.js v1|v2 URL [WORKSPACE]. Writes and reads a file, and prints what it saw as JSON.
const [sdk, url, workspace] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  sdk === "v2"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      };

const transport = new StreamableHTTPClientTransport(new URL(url), {
  requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } },
});
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
await client.connect(transport);
if (workspace) await client.callTool({ name: "set_base_directory", arguments: { path: workspace } });
await client.callTool({ name: "write_file", arguments: { path: "a.txt", content: "hello" } });
const { tools } = await client.listTools();
const { contents } = await client.readResource({ uri: "file:///a.txt" });
console.log(JSON.stringify({ tools: tools.map((t) => t.name), text: contents[0].text, session: !!transport.sessionId }));
await client.close();
