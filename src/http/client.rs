//! Outgoing calls, within bounds, with errors that leak no URL.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use axum::body::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::{Certificate, Client, ClientBuilder, Response, header};
use sse_stream::{Sse, SseByteStream};

pub fn client() -> Result<Client> {
    builder().build().context("set up the HTTP client")
}

pub fn builder() -> ClientBuilder {
    // Embedded as well as the system's, which an empty image lacks.
    let roots =
        webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().filter_map(|root| Certificate::from_der(root).ok());
    Client::builder()
        .tls_certs_merge(roots)
        .user_agent(concat!("appliance/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        // A redirect would carry a member's words to a host the operator did not name.
        .redirect(reqwest::redirect::Policy::none())
}

/// The error and its causes, without the URL: that may hold a token.
pub fn describe(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::new(error.without_url()))
}

/// The whole body. Fails past `limit` bytes, or after `silence` without any.
pub async fn body(response: Response, limit: usize, silence: Duration) -> Result<Vec<u8>> {
    chunks(response, limit, silence)
        .try_fold(Vec::new(), async |mut body, chunk| {
            body.extend_from_slice(&chunk);
            Ok(body)
        })
        .await
}

/// The body as server-sent events, within the same bounds as [`body`].
pub fn events(response: Response, limit: usize, silence: Duration) -> impl Stream<Item = Result<Sse>> {
    SseByteStream::new(chunks(response, limit, silence).map_err(std::io::Error::other))
        .map(|event| event.map_err(|error| anyhow!("{error}")))
}

/// The body's lines without their ends, within the same bounds as [`body`]. Invalid UTF-8 is replaced.
pub fn lines(response: Response, limit: usize, silence: Duration) -> impl Stream<Item = Result<String>> {
    let mut unfinished = Vec::new();
    // The last line may lack its end.
    let ended = chunks(response, limit, silence).chain(stream::iter([Ok(Bytes::from_static(b"\n"))]));
    let split = move |chunk: Bytes| {
        let mut lines = Vec::new();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            unfinished.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                lines.push(Ok(String::from_utf8_lossy(unfinished.trim_ascii_end()).into_owned()));
                unfinished.clear();
            }
        }
        stream::iter(lines)
    };
    ended.map_ok(split).try_flatten()
}

fn chunks(response: Response, limit: usize, silence: Duration) -> impl Stream<Item = Result<Bytes>> {
    stream::try_unfold((response, 0), move |(mut response, read)| async move {
        let Ok(chunk) = tokio::time::timeout(silence, response.chunk()).await else {
            bail!("the answer stalled for {} s", silence.as_secs());
        };
        match chunk.map_err(|error| anyhow!(describe(error)))? {
            Some(chunk) if read + chunk.len() > limit => bail!("the answer is over {} KiB", limit >> 10),
            Some(chunk) => {
                let read = read + chunk.len();
                Ok(Some((chunk, (response, read))))
            }
            None => Ok(None),
        }
    })
}

/// `Retry-After`, given in seconds or as a date, and held to an hour.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok()?,
    };
    Some(wait.min(Duration::from_secs(3600)))
}
