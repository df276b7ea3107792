//! An endpoint in MCP's terms: which tools a role sees, and how refusals become errors.

use std::sync::LazyLock;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CustomRequest, CustomResult, ErrorCode,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::hub::Agents;
use crate::assets;
use crate::mcp::http::credential;
use crate::messaging::Refusal;
use crate::messaging::endpoints::{Access, Role};

/// A tool, and who sees it: the first letters of the roles, before and after registration.
#[derive(Deserialize)]
struct Offered {
    unregistered: String,
    registered: String,
    tool: Tool,
}

static TOOLS: LazyLock<Vec<Offered>> = LazyLock::new(|| {
    serde_json::from_str(&assets::file("prompts/agent-tools.json")).expect("embedded tools are valid")
});

impl Offered {
    fn is_for(&self, access: &Access) -> bool {
        let roles = if access.agent.is_some() { &self.registered } else { &self.unregistered };
        roles.contains(match access.role {
            Role::Local => 'L',
            Role::Owner => 'O',
            Role::Runtime => 'R',
        })
    }
}

impl ServerHandler for Agents {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        capabilities.extra.insert("events".into(), json!({}));
        crate::mcp::http::introduction(capabilities, "prompts/agent-mcp.md")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let access: &Access = credential(&context)?;
        Ok(ListToolsResult::with_all_items(
            TOOLS
                .iter()
                .filter(|offered| offered.is_for(access))
                .map(|offered| offered.tool.clone())
                .collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (access, name): (&Access, &str) = (credential(&context)?, &request.name);
        let is_inbox = matches!(name, "read_inbox" | "acknowledge_delivery");
        let holds_lease = is_inbox && self.renew_lease(access, &context)?;
        // `register` stays callable though it is no longer listed, so that a retry is safe.
        let may_retry = name == "register" && access.role != Role::Runtime;
        if !holds_lease
            && !may_retry
            && !TOOLS.iter().any(|offered| offered.tool.name == name && offered.is_for(access))
        {
            return Err(ErrorData::invalid_params("there is no such tool", None));
        }
        let result = self
            .call(access.clone(), name, request.arguments.unwrap_or_default().into(), &context.meta)
            .await;
        Ok(CallToolResult::structured(result.map_err(as_protocol_error)?).into())
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        let params = request.params.unwrap_or_default();
        let mut result = match request.method.as_str() {
            "events/list" => Ok(Self::list_events(credential(&context)?)),
            "events/stream" => self.stream(&params, &context),
            "events/poll" => self.poll(&params, &context).await,
            "events/subscribe" => Err(super::events::unsupported("deliveryMode")),
            _ => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "there is no such method", None).into()),
        }
        .map_err(as_protocol_error)?;
        result["resultType"] = "complete".into();
        Ok(CustomResult::new(result))
    }
}

fn as_protocol_error(error: anyhow::Error) -> ErrorData {
    match error.downcast::<Refusal>().map_err(anyhow::Error::downcast::<ErrorData>) {
        Ok(refusal) => ErrorData::internal_error(refusal.to_string(), Some(refusal.0)),
        Err(Ok(error)) => error,
        Err(Err(error)) => {
            tracing::error!("an agent's call failed: {error:#}");
            ErrorData::internal_error(
                "nothing was stored; try again later",
                Some(json!({ "reason": "persistence-failed" })),
            )
        }
    }
}

/// Reads a tool's arguments. The error names the place and what belongs there, and never the value.
pub(super) fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, ErrorData> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        let message = error.inner().to_string();
        let message = match message.rsplit_once(", expected ") {
            _ if message.starts_with("missing field") => message,
            _ if message.starts_with("unknown field") => "there is no such field".into(),
            Some((_, wanted)) => format!("expected {wanted}"),
            None => "this is not valid".into(),
        };
        malformed(&crate::text::clip(&error.path().to_string(), 100), &message)
    })
}

pub(super) fn malformed(path: &str, message: &str) -> ErrorData {
    let parts: Vec<&str> = path.split('.').filter(|part| !part.is_empty()).collect();
    ErrorData::invalid_params(
        format!("{path}: {message}"),
        Some(json!({ "issues": [{ "path": parts, "message": message }] })),
    )
}
