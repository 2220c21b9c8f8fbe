import { BaseSandbox, type ExecuteResponse, type FileDownloadResponse, type FileUploadResponse } from "deepagents";
import { absolute, cause, exitCode, notes, shell } from "./sandbox.ts";
import type { Session } from "./session.ts";

const names = { missing: "file_not_found", denied: "permission_denied", directory: "is_directory", not_directory: "invalid_path" } as const;

/** A sandbox backend for LangChain's Deep Agents, in a session that the application opens and closes. */
export class BrigSandbox extends BaseSandbox {
  readonly id: string;
  readonly session: Session;

  constructor(session: Session) {
    super();
    this.id = session.id;
    this.session = session;
  }

  async execute(command: string): Promise<ExecuteResponse> {
    const result = await this.session.run({ argv: shell(command, "2>&1") });
    return { output: result.stdout + result.stderr + notes(result), exitCode: exitCode(result), truncated: result.droppedBytes > 0 };
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    const responses: FileUploadResponse[] = [];
    for (const [path, content] of files) {
      const error = await this.session.writeFile(absolute(path), content).then(() => null, (error) => names[cause(error)]);
      responses.push({ path, error });
    }
    return responses;
  }

  async downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const responses: FileDownloadResponse[] = [];
    for (const path of paths) {
      try {
        responses.push({ path, content: await this.session.readFile(absolute(path)), error: null });
      } catch (error) {
        responses.push({ path, content: null, error: names[cause(error)] });
      }
    }
    return responses;
  }
}
