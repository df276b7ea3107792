// A collective's question and its answers. Whether they fit each other is for the server to say.

import { Schema } from "effect";

export const CollectiveOp = Schema.Literal("gather", "all_gather");

/** A flat JSON Schema, as in MCP's elicitation. */
export const RequestedSchema = Schema.Record({ key: Schema.String, value: Schema.Unknown });

export const Answer = Schema.Record({
  key: Schema.String,
  value: Schema.Union(
    Schema.String,
    Schema.JsonNumber,
    Schema.Boolean,
    Schema.Array(Schema.String),
  ),
});
