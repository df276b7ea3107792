// Runs the real binary in a folder of its own, with every outside service on loopback.

import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import type { Server } from "node:http";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";

import { startModel } from "./model.ts";

if (!process.env.APPLIANCE_BINARY)
  throw new Error("set APPLIANCE_BINARY to the path of a built appliance");
const BINARY = resolve(process.env.APPLIANCE_BINARY);

export interface Agent {
  readonly url: string;
  readonly local_url: string;
  readonly token: string;
  readonly runtime_token: string;
}

export class Appliance {
  readonly #options: { cwd: string; env: Record<string, string> };
  readonly #model: Server;
  #server: ChildProcess | undefined;

  private constructor(cwd: string, env: Record<string, string>, model: Server) {
    this.#options = { cwd, env };
    this.#model = model;
  }

  static async create(settings: Record<string, string>): Promise<Appliance> {
    const folder = await mkdtemp(join(tmpdir(), "appliance-client-"));
    const model = await startModel();
    const fakes = `http://127.0.0.1:${(model.address() as AddressInfo).port}`;
    const env = {
      HOME: folder,
      APPLIANCE_DATA_DIR: "data",
      // A fixed port, so that an agent's URL outlives a restart.
      LISTEN_ADDR: `127.0.0.1:${await freePort()}`,
      APPLIANCE_MCP__LISTEN: "127.0.0.1:0",
      APPLIANCE_MODEL__NAME: "judge",
      OPENAI_BASE_URL: `${fakes}/v1`,
      TELEGRAM_API_URL: fakes,
      ...settings,
    };
    return new Appliance(folder, env, model);
  }

  start(): Promise<void> {
    const server = spawn(BINARY, ["serve"], {
      ...this.#options,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.#server = server;
    return new Promise((started, failed) => {
      let log = "";
      server.stderr.on("data", (chunk) => {
        log += chunk;
        if (log.includes("is listening")) started();
      });
      server.on("error", failed).on("close", () => failed(new Error(`the server ended:\n${log}`)));
    });
  }

  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    const server = this.#server;
    if (server?.kill(signal)) await once(server, "close");
  }

  async destroy(): Promise<void> {
    await this.kill();
    this.#model.close().closeAllConnections();
    await rm(this.#options.cwd, { recursive: true });
  }

  async run(...words: string[]): Promise<string> {
    return (await promisify(execFile)(BINARY, words, this.#options)).stdout;
  }

  async add(name: string, ...flags: string[]): Promise<Agent> {
    return JSON.parse(await this.run("agent", "add", name, "--port", "0", "--json", ...flags));
  }

  async setRules(name: string, rules: readonly object[]): Promise<void> {
    const policy = {
      format: "org.social-harness/message-policy/v1",
      mode: "enforcement",
      english: { initialRules: rules },
    };
    await writeFile(join(this.#options.cwd, "policy.json"), JSON.stringify(policy));
    await this.run("agent", "policy", name, "policy.json");
  }
}

export async function freePort(): Promise<number> {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
