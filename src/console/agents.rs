//! Software agents' endpoints.

use axum::Form;
use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::{Value, json};

use super::view::{Paging, done};
use crate::auth::keys;
use crate::mcp::agents::change_agent;
use crate::messaging::endpoints::{self, Tokens};
use crate::messaging::remove_agent;
use crate::store::Db;
use crate::web::State;
use crate::web::error::{Answer, PageError};

pub async fn page(web: State, Query(paging): Query<Paging>) -> Answer {
    show(&web, paging, Value::Null).await
}

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

pub async fn add(web: State, Form(Named { name }): Form<Named>) -> Answer {
    let name = name.trim().to_lowercase();
    let tokens = change_agent(&web.store, Some(&web.ports), name.clone(), |tx, name| {
        endpoints::add(tx, name, None, true)
    })
    .await;
    show_tokens(&web, &name, tokens.map_err(PageError::refusal)?).await
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Rotate,
    Remove,
}

pub async fn act(web: State, Path((name, action)): Path<(String, Action)>) -> Answer {
    let (store, ports) = (&web.store, Some(&*web.ports));
    match action {
        Action::Rotate => {
            show_tokens(
                &web,
                &name,
                change_agent(store, ports, name.clone(), endpoints::rotate)
                    .await
                    .map_err(PageError::refusal)?,
            )
            .await
        }
        Action::Remove => {
            change_agent(store, ports, name, |tx, name| remove_agent(tx, name, false))
                .await
                .map_err(PageError::refusal)?;
            done("/admin/agents", "remove")
        }
    }
}

/// The one time that they can be seen.
async fn show_tokens(web: &State, name: &str, Tokens { owner, runtime }: Tokens) -> Answer {
    let url = endpoints::url(&web.store.read(keys::base_url).await?.unwrap_or_default(), name);
    let settings = json!({ "mcpServers": { name: { "type": "http", "url": url, "headers": { "Authorization": format!("Bearer {runtime}") } } } });
    show(
        web,
        Paging { before: None },
        json!({ "name": name, "owner": owner, "settings": format!("{settings:#}") }),
    )
    .await
}

async fn show(web: &State, paging: Paging, issued: Value) -> Answer {
    let look = move |db: &Db| {
        let query = "SELECT id, name, pending, identity_id IS NOT NULL AS is_registered FROM endpoints WHERE id < ? ORDER BY id DESC LIMIT ?";
        Ok(paging.page(db.objects(query, paging.bounds())?))
    };
    web.console("agents", json!({ "list": web.store.read(look).await?, "issued": issued }))
}
