//! An MCP client as bare as harnessd's: plain POSTs, with no session and no protocol header.

use serde_json::{Value, json};

/// The HTTP status, 0 if there was none, and the JSON-RPC answer.
pub async fn post(
    client: &reqwest::Client,
    url: &str,
    headers: &[(&str, &str)],
    method: &str,
    params: Value,
) -> (u16, Value) {
    let mut body = json!({ "id": 1, "jsonrpc": "2.0", "method": method });
    if !params.is_null() {
        body["params"] = params;
    }
    let request = client.post(url).header("accept", "application/json, text/event-stream").json(&body);
    match headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).send().await {
        Ok(response) => (response.status().as_u16(), response.json().await.unwrap_or_default()),
        Err(_) => (0, Value::Null),
    }
}

/// Calls a tool and returns its result, or the HTTP status if it was refused.
pub async fn call(url: &str, token: Option<&str>, tool: &str, arguments: Value) -> Result<Value, u16> {
    let bearer = token.map(|token| format!("Bearer {token}"));
    let headers: Vec<(&str, &str)> = bearer.iter().map(|bearer| ("authorization", bearer.as_str())).collect();
    let (status, answer) =
        post(&super::client(), url, &headers, "tools/call", json!({ "name": tool, "arguments": arguments }))
            .await;
    let text = answer["result"]["content"][0]["text"].as_str().ok_or(status)?;
    Ok(if answer["result"]["isError"] == true {
        json!({ "error": text })
    } else {
        serde_json::from_str(text).unwrap()
    })
}
