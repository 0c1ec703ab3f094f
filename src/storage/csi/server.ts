import { rm } from "node:fs/promises";
import { promisify } from "node:util";
import { type handleUnaryCall, Server, ServerCredentials, status } from "@grpc/grpc-js";
import { z } from "zod";
import { messageOf } from "../../kube/errors.ts";
import { VolumeError, type VolumeProblem } from "../volume-error.ts";
import { type MethodName, methods } from "./messages.ts";

/** A handler parses its own request. One that returns nothing answers with the empty message. */
export type Handlers = Readonly<Record<MethodName, (request: unknown) => Promise<object | undefined>>>;

/** The kernel's limit. Node would cut a longer path short and listen there. */
const longestSocketPath = 107;

const codes: Readonly<Record<VolumeProblem, status>> = {
  Invalid: status.INVALID_ARGUMENT,
  Missing: status.NOT_FOUND,
  NoRoom: status.RESOURCE_EXHAUSTED,
  InUse: status.FAILED_PRECONDITION,
  NotStaged: status.FAILED_PRECONDITION,
  Occupied: status.ALREADY_EXISTS,
  TooSlow: status.DEADLINE_EXCEEDED,
};

function refusal(error: unknown): { code: status; details: string } {
  if (error instanceof z.ZodError) {
    const details = error.issues.map(({ path, message }) => `${path.join(".")}: ${message}`).join("; ");
    return { code: status.INVALID_ARGUMENT, details };
  }
  return { code: error instanceof VolumeError ? codes[error.problem] : status.INTERNAL, details: messageOf(error) };
}

/** Listens on a unix socket. The function that it gives lets the calls in hand finish, then removes the socket. */
export async function serve(
  socket: string,
  handlers: Handlers,
  warn: (message: string) => void,
): Promise<() => Promise<void>> {
  if (Buffer.byteLength(socket) > longestSocketPath) {
    throw new Error(`the socket's path ${socket} is longer than ${longestSocketPath} bytes`);
  }
  const server = new Server({ "grpc.enable_channelz": 0 });
  const byName = new Map(Object.entries(handlers));
  for (const [name, { path, request, response }] of Object.entries(methods)) {
    const handler = byName.get(name);
    if (!handler) continue;
    const answer: handleUnaryCall<unknown, object> = (call, respond) => {
      handler(call.request).then(
        (result) => respond(null, result ?? {}),
        (error: unknown) => {
          const refused = refusal(error);
          warn(`${path} failed: ${refused.details}`);
          respond(refused);
        },
      );
    };
    server.register(path, answer, response.encode, request.decode, "unary");
  }
  // A killed plugin leaves its socket. The kubelet registers the driver again when it sees a new one.
  await rm(socket, { force: true });
  await promisify(server.bindAsync.bind(server))(`unix:${socket}`, ServerCredentials.createInsecure());
  return promisify(server.tryShutdown.bind(server));
}
