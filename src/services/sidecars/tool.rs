//! A sidecar's tool, as it is offered.

use serde_json::{Map, Value};

/// A tool that members may use.
pub struct OutsideTool {
    /// `mcp_<server>_<tool>`.
    pub name: String,
    pub description: String,
    pub parameters: Map<String, Value>,
    pub is_read_only: bool,
    pub is_idempotent: bool,
    pub(super) own_name: String,
}
