// For hosts whose model can only write text: JSON in that text asks a question or answers one.

import { Either, Option, Schema } from "effect";

import { CollectiveOp } from "./form.ts";
import { SendInput } from "./outbound.ts";

export class MessageTextError extends Schema.TaggedError<MessageTextError>()("MessageTextError", {
  message: Schema.String,
}) {}

const decodeObject = Schema.decodeUnknownOption(
  Schema.parseJson(Schema.Record({ key: Schema.String, value: Schema.Unknown })),
);

/**
 * Text that is wholly a JSON object is a question if it has the key `gather` or `all_gather`,
 * and an answer if it has `action`. Any other text is a plain message.
 */
export const parseMessageText = (
  to: string,
  text: string,
): Either.Either<SendInput, MessageTextError> =>
  Either.mapLeft(
    Schema.decodeUnknownEither(SendInput)({ to, ...toFields(text) }),
    ({ message }) => new MessageTextError({ message }),
  );

function toFields(text: string): object {
  const object = text.trimStart().startsWith("{")
    ? Option.getOrUndefined(decodeObject(text))
    : undefined;
  if (object === undefined) return { text };
  const op = CollectiveOp.literals.find((key) => key in object);
  if (op === undefined) return "action" in object ? { collectiveResponse: object } : { text };
  const { [op]: question, ...terms } = object;
  return { text: question, collective: { ...terms, op } };
}
