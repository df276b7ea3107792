export { AgentAddress, GroupAddress, MessageAddressInput, PostId } from "./addresses.ts";
export { acquireHarnessEndpoint, type EndpointOptions, type HarnessEndpoint } from "./endpoint.ts";
export {
  CollectiveError,
  ConnectError,
  DeliveryAcknowledgeError,
  FirewallSendError,
  ListenError,
  SendError,
} from "./errors.ts";
export type { InboundDelivery } from "./delivery.ts";
export { Guidance, ResultGuidance } from "./guidance.ts";
export { Content, InboundItem, InboundMessage } from "./inbound.ts";
export { MessageTextError, parseMessageText } from "./message-text.ts";
export { SendInput, SendResult } from "./outbound.ts";
export {
  renderCollectiveRequest,
  renderCollectiveResult,
  renderContent,
  renderLocalGuidance,
} from "./render.ts";
export type { SendOptions } from "./send.ts";
