//! The connector's tools in MCP's terms.

use std::sync::{Arc, LazyLock};

use axum::http::request::Parts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use crate::assets;
use crate::connector::{Caller, Connector, tools};
use crate::engine::tools::Effect;

static LISTED: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let listed = tools::SOCIAL.iter().map(|tool| {
        let annotations = ToolAnnotations::new()
            .read_only(tool.effect == Effect::None)
            .idempotent(tool.effect != Effect::Once)
            .destructive(false)
            .open_world(false);
        Tool::new(tool.name.as_str(), tool.description.as_str(), tool.parameters.clone())
            .with_annotations(annotations)
    });
    listed.collect()
});

#[derive(Clone)]
pub struct SocialTools(pub Arc<Connector>);

impl ServerHandler for SocialTools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("appliance", env!("CARGO_PKG_VERSION")))
            .with_instructions(assets::file("prompts/mcp.md").trim())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(LISTED.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let caller = context.extensions.get::<Parts>().and_then(|parts| parts.extensions.get::<Caller>());
        let caller = caller.ok_or_else(|| ErrorData::internal_error("the caller is unknown", None))?;
        if !LISTED.iter().any(|tool| tool.name == request.name) {
            return Err(ErrorData::invalid_params("there is no such tool", None));
        }
        let arguments = Value::from(request.arguments.unwrap_or_default()).to_string();
        let result =
            tools::call(&self.0, caller.clone(), &request.name, &arguments).await.map_err(|error| {
                tracing::error!(tool = &*request.name, "a tool failed: {error:#}");
                ErrorData::internal_error("the call had no effect; try again later", None)
            })?;
        Ok(match result["error"].as_str() {
            Some(fault) => CallToolResult::error(vec![ContentBlock::text(fault)]),
            None => CallToolResult::success(vec![ContentBlock::text(result.to_string())]),
        }
        .into())
    }
}
