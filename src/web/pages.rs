//! The embedded templates and files. Every value in a page is escaped.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse};
use minijinja::{AutoEscape, Environment};
use serde_json::{Value, json};

use super::error::{Answer, PageError};
use super::site::Web;
use crate::{assets, text};

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut templates = assets::environment([]);
    templates.set_auto_escape_callback(|_| AutoEscape::Html);
    templates.set_loader(|name| Ok(assets::find(&format!("web/pages/{name}.html"))));
    templates.add_filter("figure", figure);
    templates
});

impl Web {
    /// The page `assets/web/pages/<name>.html`.
    pub fn page(&self, name: &str, mut values: Value) -> Answer {
        let community = self.config.get().community.name.clone();
        values["site"] =
            json!({ "community": community, "is_demo": self.is_demo, "version": env!("CARGO_PKG_VERSION") });
        Ok(Html(assets::render(&TEMPLATES, name, values)?).into_response())
    }
}

/// `1,234`.
pub fn figure(number: i64) -> String {
    let digits = number.unsigned_abs().to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    format!("{}{}", if number < 0 { "-" } else { "" }, Vec::from_iter(groups).join(","))
}

pub async fn file(Path(name): Path<String>, headers: HeaderMap) -> Answer {
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => "image/svg+xml",
    };
    let content = assets::find(&format!("web/static/{name}")).ok_or_else(|| PageError::missing("file"))?;
    let tag = format!("\"{}\"", text::hex(&text::hash(&content)[..8]));
    let is_known = super::guard::text(&headers, "if-none-match") == Some(&tag);
    let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache"), (header::ETAG, &tag)];
    Ok(if is_known {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, content).into_response()
    })
}
