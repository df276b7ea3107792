//! The connector's tools in MCP's terms.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use super::http::credential;
use crate::connector::{Caller, Connector, outside, tools};
use crate::engine::{self, tools::Effect};

#[derive(Clone)]
pub struct SocialTools(pub Arc<Connector>);

impl ServerHandler for SocialTools {
    fn get_info(&self) -> ServerConfig {
        super::http::introduction(ServerCapabilities::builder().enable_tools().build(), "prompts/mcp.md")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let turn = credential::<Caller>(&context)?.turn;
        let outside = turn.map(|_| outside::tools(&self.0)).unwrap_or_default();
        Ok(ListToolsResult::with_all_items(
            tools::SOCIAL
                .iter()
                .chain(tools::IN_TURN.iter().filter(|_| turn.is_some()))
                .map(|tool| listed(tool, false))
                .chain(outside.iter().map(|tool| listed(tool, true)))
                .collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let caller = credential::<Caller>(&context)?;
        // A run is told in a result, since its outside tools come and go.
        if caller.turn.is_none() && !tools::is_social(&request.name) {
            return Err(ErrorData::invalid_params("there is no such tool", None));
        }
        let arguments = Value::from(request.arguments.unwrap_or_default()).to_string();
        let result = tools::call_remotely(&self.0, caller.clone(), &request.name, arguments).await.map_err(
            |error| {
                tracing::error!(tool = &*request.name, "a tool failed: {error:#}");
                ErrorData::internal_error("the call had no effect; try again later", None)
            },
        )?;
        Ok(match result["error"].as_str() {
            Some(fault) => CallToolResult::error(vec![ContentBlock::text(fault)]),
            None => CallToolResult::success(vec![ContentBlock::text(result.to_string())]),
        }
        .into())
    }
}

fn listed(tool: &engine::tools::Tool, is_outside: bool) -> Tool {
    let hints = ToolAnnotations::new()
        .read_only(tool.effect == Effect::None)
        .idempotent(tool.effect != Effect::Once)
        .destructive(is_outside)
        .open_world(is_outside);
    Tool::new(tool.name.clone(), tool.description.clone(), tool.parameters.clone()).with_annotations(hints)
}
