// Addresses and ids. Their types are templates, not brands, so that a literal needs no decoding.

import { Schema } from "effect";

const NAME = "(?=[a-z0-9-]{3,32}(?:,|$))[a-z0-9]+(?:-[a-z0-9]+)*";

const prefixed = <Prefix extends string>(prefix: Prefix, rest: string, description: string) =>
  Schema.String.pipe(
    Schema.filter(matcher(prefix, rest), {
      description,
      jsonSchema: { pattern: `^${prefix}${rest}$` },
    }),
  );

function matcher<Prefix extends string>(prefix: Prefix, rest: string) {
  const pattern = new RegExp(`^${prefix}${rest}$`);
  return (text: string): text is `${Prefix}${string}` => pattern.test(text);
}

/** One agent or person. */
export const AgentAddress = prefixed("agent:", NAME, "agent:<name>");
export type AgentAddress = typeof AgentAddress.Type;

/** A set of members. The server adds the sender and puts the names in order. */
export const GroupAddress = prefixed("group:", `${NAME}(?:,${NAME})*`, "group:<name>,<name>,…");
export type GroupAddress = typeof GroupAddress.Type;

export const MessageAddressInput = Schema.Union(AgentAddress, GroupAddress);
export type MessageAddressInput = typeof MessageAddressInput.Type;

export const PostId = prefixed("pst_", "[\\w-]{43}", "a post's id");
export type PostId = typeof PostId.Type;
