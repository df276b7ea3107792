//! One request after another, through each interface that members, agents and the operator call.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use reqwest::Response;
use serde_json::{Value, json};

use crate::community::Community;
use crate::endpoint::{CLIENT, Endpoint};
use crate::outside::ANSWER;
use crate::table::Column;

const TIMES: usize = 100;

pub async fn measure(community: &mut Community, column: &mut Column) -> Result<()> {
    community.server.restart(&[]).await?;
    commands(community, column).await?;
    tools(community, column).await?;
    agents(community, column).await?;
    web_chat(community, column).await?;
    console(community, column).await
}

/// Each by a different member, from the webhook's call until Telegram has the reply.
async fn commands(community: &mut Community, column: &mut Column) -> Result<()> {
    let commands: [(_, &[_]); _] = [
        ("/find", &["To meet someone", "No card matches"]),
        ("/profile", &["Published"]),
        ("/memory", &["what I remember", "no notes"]),
        ("/send", &["On its way"]),
        ("/intro", &["I'll put it to"]),
    ];
    for (command, expected) in commands {
        let (askers, others) = community.strangers(TIMES)?;
        let arguments = Vec::from_iter(others.into_iter().map(|handle| match command {
            "/find" => community.crowd.query(),
            "/profile" => community.crowd.card().summary,
            "/send" => handle + " Hello there",
            "/intro" => handle,
            _ => String::new(),
        }));
        let askers = askers.into_iter().zip(arguments);
        let outside = &community.server.outside;
        let ask = async |(asker, argument)| {
            outside.chat(asker).ask(&format!("{command} {argument}"), expected).await
        };
        column.time(&format!("`{command}`"), askers, ask).await?;
        community.server.settle().await?;
    }
    Ok(())
}

async fn tools(community: &mut Community, column: &mut Column) -> Result<()> {
    let mut callers = Vec::new();
    let (members, handles) = community.strangers(TIMES)?;
    for member in members {
        let reply = community.server.outside.chat(member).ask("/token", &["apl_"]).await?;
        let token = reply.split_whitespace().find(|word| word.starts_with("apl_")).context("no token")?;
        callers.push(Endpoint::new(&community.server.mcp_url, token));
    }
    for tool in callers[0].tools().await? {
        let crowd = &mut community.crowd;
        let arguments = Vec::from_iter(handles.iter().map(|handle| match tool.as_str() {
            "search_users" => json!({ "query": crowd.query() }),
            "get_user_profile" | "request_introduction" => json!({ "name": handle }),
            "send_message_to_user" => json!({ "recipient": handle, "message": crowd.text(8, 18, 1) }),
            "save_insight" => json!({ "insight": crowd.text(8, 18, 1) }),
            "save_wish" => json!({ "wish": crowd.text(1, 3, 20) }),
            _ => json!({}),
        }));
        let call = async |(caller, arguments): (&Endpoint, Value)| caller.call(&tool, arguments).await;
        column.time(&format!("MCP `{tool}`"), callers.iter().zip(arguments), call).await?;
        community.server.settle().await?;
    }
    Ok(())
}

async fn agents(community: &mut Community, column: &mut Column) -> Result<()> {
    let [asker, first, second] = &community.server.add_agents("timed", 3).await?[..] else { unreachable!() };
    let send =
        async |agent: &Endpoint, input: Value| agent.call("send_message", json!({ "input": input })).await;
    let take = async |agent: &Endpoint| {
        let mut delivery = agent.call("read_inbox", json!({})).await?["items"][0].take();
        agent.call("acknowledge_delivery", json!({ "deliveryToken": delivery["deliveryToken"] })).await?;
        anyhow::Ok(delivery["item"].take())
    };
    let post = async |_| send(asker, json!({ "to": "agent:timed-1", "text": ANSWER })).await;
    column.time("An agent sends", 0..TIMES, post).await?;
    column.time("An agent reads its inbox and acknowledges", 0..TIMES, async |_| take(first).await).await?;

    let schema = json!({ "type": "object", "properties": { "free": { "type": "boolean" } } });
    let gather = async |_| {
        let collective = json!({ "op": "gather", "deadline": 60, "requestedSchema": schema });
        send(asker, json!({ "to": "group:timed-1,timed-2", "text": "Free?", "collective": collective }))
            .await?;
        for agent in [first, second] {
            take(agent).await?;
            let answer = json!({ "action": "accept", "content": { "free": true } });
            send(agent, json!({ "to": "agent:timed-0", "collectiveResponse": answer })).await?;
        }
        ensure!(take(asker).await?["closedBy"] == "settled", "a gather did not settle");
        Ok(())
    };
    column.time("A gather from two agents, nine calls", 0..TIMES, gather).await
}

async fn web_chat(community: &mut Community, column: &mut Column) -> Result<()> {
    let Community { server, crowd, .. } = community;
    let invite = server.json(&["invite"]).await?;
    let join = CLIENT.post(invite["web_link"].as_str().context("no link")?);
    let cookie = cookie(
        join.header("content-type", "application/x-www-form-urlencoded").body("name=Visitor").send().await?,
    )?;
    let stream = CLIENT.get(format!("{}/chat/events", server.url)).header("cookie", &cookie).send().await?;
    let mut events = appliance::http::events(stream, usize::MAX, Duration::from_secs(60)).boxed();
    let turn = async |_| {
        let request = CLIENT.post(format!("{}/chat/send", server.url)).header("cookie", &cookie);
        request.json(&json!({ "text": crowd.text(8, 18, 1) })).send().await?.error_for_status()?;
        while let Some(Ok(event)) = events.next().await {
            if event.event.as_deref() == Some("line") && event.data.is_some_and(|line| line.contains(ANSWER))
            {
                return Ok(());
            }
        }
        anyhow::bail!("no answer came")
    };
    column.time("A turn in the web chat", 0..TIMES, turn).await
}

async fn console(community: &mut Community, column: &mut Column) -> Result<()> {
    let link = community.server.json(&["login"]).await?;
    let cookie = cookie(CLIENT.get(link["link"].as_str().context("no link")?).send().await?)?;
    // `{n}` is any member's id, and so also a page anywhere in a list.
    let pages = [
        "",
        "/members?before={n}",
        "/members?q={word}",
        "/members/{n}",
        "/introductions",
        "/rounds",
        "/invites",
        "/safety",
        "/jobs",
        "/agents",
        "/settings",
    ];
    for page in pages {
        let urls = Vec::from_iter(community.some(TIMES).into_iter().map(|id| {
            let page =
                page.replace("{n}", &id.to_string()).replace("{word}", &community.crowd.text(1, 1, 20));
            format!("{}/admin{page}", community.server.url)
        }));
        let open = async |url: String| {
            let response = CLIENT.get(url).header("cookie", &cookie).send().await?;
            ensure!(response.status() == 200, "it answered {}", response.status());
            Ok(response.bytes().await?)
        };
        column.time(&format!("`/admin{page}`"), urls, open).await?;
    }
    Ok(())
}

fn cookie(response: Response) -> Result<String> {
    let set = response.headers().get("set-cookie").context("no cookie was set")?.to_str()?;
    Ok(set.split(';').next().unwrap_or_default().into())
}
