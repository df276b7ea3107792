// An inbox entry as its host gets it, however it was fetched.

import { Effect, Schema } from "effect";

import type { CallOptions, Connection } from "./connection.ts";
import { DeliveryAcknowledgeError } from "./errors.ts";
import type { Failure } from "./failure.ts";
import { Guidance, ResultGuidance } from "./guidance.ts";
import { InboundItem } from "./inbound.ts";

export interface InboundDelivery {
  /** The same on every replay, so a host can tell what it has handled already. */
  readonly eventId: string;
  readonly item: InboundItem;
  readonly guidance?: Guidance | ResultGuidance;
  /** Takes the item out of the inbox. Running it twice is harmless. */
  readonly acknowledge: Effect.Effect<void, DeliveryAcknowledgeError>;
}

export const Entry = Schema.Struct({
  item: InboundItem,
  guidance: Schema.optional(Schema.Union(Guidance, ResultGuidance)),
});

/** `id` is the entry's delivery token or its event id, which differ only in their prefix. */
export function toDelivery(
  connection: Connection,
  id: string,
  { item, guidance }: typeof Entry.Type,
  options?: CallOptions,
): InboundDelivery {
  const suffix = id.slice(id.indexOf("_"));
  const acknowledge = connection
    .tool("acknowledge_delivery", { deliveryToken: `dlv${suffix}` }, Schema.Unknown, options)
    .pipe(Effect.mapError(toAcknowledgeError), Effect.asVoid);
  return { eventId: `evt${suffix}`, item, ...(guidance && { guidance }), acknowledge };
}

const isReason = Schema.is(DeliveryAcknowledgeError.fields.reason);

const toAcknowledgeError = ({ data, detail }: Failure) =>
  new DeliveryAcknowledgeError({
    reason: isReason(data?.reason) ? data.reason : "transport-failed",
    detail,
  });
