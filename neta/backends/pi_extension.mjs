// Loaded into pi by pi.py, which reads what this sends through pi's dialogs and notices.
import { readFileSync } from "node:fs"

const MARK = "neta:"
const ASKING = ["bash", "edit", "write"]

export default function (pi) {
  const { mcpServers } = JSON.parse(readFileSync(process.env.NETA_PI_SERVERS, "utf8"))
  for (const [name, server] of Object.entries(mcpServers)) pi.registerMcpServer(name, server)

  pi.on("tool_call", async ({ toolName, toolCallId, input }, context) => {
    if (!ASKING.includes(toolName)) return
    const allowed = await context.ui.confirm(MARK, JSON.stringify({ id: toolCallId, tool: toolName, input }))
    if (!allowed) return { block: true, reason: "Denied by neta. Do not try it another way." }
  })

  pi.on("message_end", ({ message }, context) => {
    if (message.role !== "assistant") return
    const { input, output, cacheRead, cacheWrite } = message.usage ?? {}
    const usage = { inputTokens: input, outputTokens: output, cachedReadTokens: cacheRead, cachedWriteTokens: cacheWrite }
    const error = message.stopReason === "error" ? message.errorMessage || "the model request failed" : ""
    context.ui.notify(MARK + JSON.stringify({ usage, error }), "info")
  })
}
