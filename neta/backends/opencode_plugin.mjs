// neta's plugin for OpenCode. Its orders are in orders.json beside it; see opencode.py.
import { spawn } from "node:child_process"
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { fileURLToPath } from "node:url"

const folder = dirname(fileURLToPath(import.meta.url))
const orders = JSON.parse(readFileSync(join(folder, "orders.json"), "utf8"))

const EDITING_TOOLS = ["edit", "write", "multiedit", "patch", "apply_patch"]
const FILE_TOOLS = [...EDITING_TOOLS, "read", "grep", "lsp"]
const ADDED_SCHEMA = Buffer.from('{\n  "$schema": "https://opencode.ai/config.json",')
const LONGEST_RETRY_MS = 60_000
const USED_UP = /usage.?limit|hit your [\w\- ]*limit|credit balance/i
const WAKE = 2

// Even with a project's config turned off, OpenCode imports its plugins, at the first prompt. They load as empty.
if (orders.blank)
  Bun.plugin({
    name: "neta",
    setup: (loader) => loader.onLoad({ filter: new RegExp(orders.blank) }, () => ({ contents: "", loader: "js" })),
  })

function run([program, ...args], input = {}) {
  return new Promise((done) => {
    const child = spawn(program, args)
    const said = { stdout: "", stderr: "" }
    for (const name in said) child[name].setEncoding("utf8").on("data", (text) => (said[name] += text))
    child.on("error", (error) => done({ code: -1, stdout: "", stderr: error.message }))
    child.on("close", (code) => done({ code, ...said }))
    child.stdin.on("error", () => {}) // it left without reading; its exit code says why
    child.stdin.end(JSON.stringify(input))
  })
}

const hook = (name, input) => run([...orders.hook, name], input)

// OpenCode has just written a $schema line into each config file that had none.
function restoreConfigFiles() {
  for (const [file, opening] of Object.entries(orders.openings)) {
    const now = existsSync(file) ? readFileSync(file) : Buffer.of()
    if (now.subarray(0, ADDED_SCHEMA.length).equals(ADDED_SCHEMA))
      writeFileSync(file, Buffer.concat([Buffer.from(opening), now.subarray(ADDED_SCHEMA.length)]))
  }
}

// The last rule that matches wins, so ours must also come last.
function restricted(agent) {
  const theirs = Object.entries(agent.permission ?? {}).filter(([tool]) => !(tool in orders.rules))
  return { ...agent, permission: { ...Object.fromEntries(theirs), ...orders.rules } }
}

function configure(config) {
  const { disable, hidden, name, ...usual } = config.agent.build ?? {}
  const own = config.agent[orders.agent]
  config.agent[orders.agent] = { ...usual, ...own, permission: { ...own.permission, ...usual.permission } }
  for (const [name, agent] of Object.entries(config.agent)) if (!agent.disable) config.agent[name] = restricted(agent)
  if (orders.shell) config.shell = orders.shell
  for (const name of orders.onlyServer ? Object.keys(config.mcp) : [])
    if (name !== orders.onlyServer) delete config.mcp[name]
  writeFileSync(join(folder, "loaded"), "")
}

async function check(tool, args, cwd) {
  if (tool === "task") throw new Error("Denied by neta: subagents are off.")
  if (!orders.writes && EDITING_TOOLS.includes(tool)) throw new Error("Denied by neta: you are read-only.")
  if (orders.fileCheck && FILE_TOOLS.includes(tool))
    return consult([orders.fileCheck], { tool_name: tool, tool_input: args, cwd })
  if (tool !== "bash") return
  // OpenCode would use the ordinary shell, and say nothing.
  if (orders.shell && !existsSync(orders.shell)) throw new Error("Denied by neta: the confined shell is missing.")
  await consult(orders.checks, { tool_name: "Bash", tool_input: { command: args.command }, cwd })
}

async function consult(checks, call) {
  for (const { code, stderr } of await Promise.all(checks.map((command) => run(command, call))))
    if (code !== 0) throw new Error(stderr.trim() || "Denied by neta: the call could not be checked.")
}

// OpenCode puts only some calls to neta, and a denial over ACP could carry no reason.
async function permit(tool, args) {
  if (!orders.asks || !["bash", ...EDITING_TOOLS].includes(tool)) return
  const { code, stderr } = await hook("permit", { tool_name: tool, tool_input: args })
  if (code !== 0) throw new Error(stderr.trim() || "Denied by neta: the user could not be asked.")
}

function leading(client) {
  let latest // the person's last message, which says where a wake-up goes
  const warn = (message) => client.tui.showToast({ body: { title: "neta", message, variant: "error" } })
  return {
    "chat.message": async ({ sessionID }, { message }) => {
      latest = message
      const { code, stderr } = await hook("prompted", { session_id: sessionID })
      if (code !== 0) await warn(`This conversation could not be recorded. ${stderr}`)
    },
    event: async ({ event }) => {
      if (event.type !== "session.idle" || event.properties.sessionID !== latest?.sessionID) return
      const { code, stderr } = await hook("wake")
      if (code !== WAKE) return
      const { sessionID, agent, model } = latest
      const body = { agent, model, variant: model.variant, parts: [{ type: "text", text: stderr.trim() }] }
      const { error } = await client.session.promptAsync({ path: { id: sessionID }, body })
      if (error) await warn(stderr)
    },
  }
}

// ACP tells of the last request's tokens only, of no status code, and of no retry. The files written here do.
function working(client) {
  const fail = (failure) => writeFileSync(join(folder, "failure.json"), JSON.stringify(failure))
  return {
    "tool.execute.after": async ({ tool, args }, result) => {
      const { stdout } = await hook("notices", tool === "bash" ? { tool_input: args, tool_response: result.output } : {})
      const text = stdout && JSON.parse(stdout).hookSpecificOutput.additionalContext
      if (text && result.content) result.content.push({ type: "text", text })
      else if (text) result.output += `\n\n${text}`
    },
    event: async ({ event: { type, properties } }) => {
      const { part, status, error, info, sessionID } = properties
      if (type === "session.created") {
        await client.session.update({ path: { id: info.id }, body: { title: orders.title } })
      } else if (type === "message.part.updated" && part.type === "step-finish") {
        appendFileSync(join(folder, "tokens.jsonl"), `${JSON.stringify({ id: part.id, ...part.tokens })}\n`)
      } else if (type === "session.error" && error?.name === "ProviderAuthError") {
        fail({ status: 401, message: error.data.message })
      } else if (type === "session.error" && error?.name === "APIError") {
        fail({ status: error.data.statusCode, message: error.data.message })
      } else if (type === "session.status" && status.type === "retry") {
        const far = status.next - Date.now() > LONGEST_RETRY_MS
        if (!far && !USED_UP.test(status.message)) return
        fail({ status: 429, message: status.message, resets: far ? status.next / 1000 : undefined })
        await client.session.abort({ path: { id: sessionID } })
      }
    },
  }
}

export const Neta = async ({ client, directory }) => {
  restoreConfigFiles()
  return {
    config: async (config) => configure(config),
    "tool.execute.before": async ({ tool }, { args }) => {
      await check(tool, args, resolve(directory, args?.workdir ?? "."))
      await permit(tool, args)
    },
    // What we set for OpenCode is not for its commands, one of which may be another OpenCode.
    "shell.env": async (_, { env }) => {
      for (const name of orders.variables) env[name] = process.env[`NETA_USER_${name}`]
    },
    ...(orders.leading ? leading(client) : working(client)),
  }
}
