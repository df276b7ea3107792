//! Serves routes over HTTP/1.1 or TLS, within bounds on time and size.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{ConnectInfo, Request};
use axum::http::{HeaderMap, header};
use axum::serve::Listener;
use axum::{BoxError, Router};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::slots::{HEADER_BYTES, Phase, Slot};

/// The health part that is `ok` while the main listener has a valid certificate. It is absent without TLS.
pub const CERTIFICATE: &str = "certificate";
/// A part of its own, since a certificate that cannot be renewed still serves for weeks.
pub const RENEWAL: &str = "certificate_renewal";
/// What a certificate authority asks for in the handshake when it checks a domain (RFC 8737).
pub const ACME_PROTOCOL: &[u8] = b"acme-tls/1";

/// From an answer to the end of the next headers. Clients and proxies give up sooner, so they seldom meet a closing one.
const IDLE_TIME: Duration = Duration::from_secs(125);
const BODY_TIME: Duration = Duration::from_secs(30);
/// Most routes have a lower limit of their own.
const BODY_BYTES: usize = 1 << 20;
const TLS_HANDSHAKE: u8 = 0x16;

pub struct Tls {
    pub acceptor: TlsAcceptor,
    /// For clients that speak plain HTTP to the same port.
    pub plain_routes: Router,
}

/// Serves until `stop`, and then until the requests in flight are answered.
pub async fn serve(listener: TcpListener, routes: Router, stop: CancellationToken) {
    serve_with(listener, None, routes, stop).await;
}

pub async fn serve_with(
    mut listener: TcpListener,
    tls: Option<Tls>,
    routes: Router,
    stop: CancellationToken,
) {
    // This builds each route's handler once, rather than for each request.
    let (routes, tls) = (routes.with_state(()), tls.map(Arc::new));
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            // axum's `accept` waits out errors, such as having no file descriptor left.
            (socket, peer) = Listener::accept(&mut listener) => {
                connections.spawn(converse(socket, Slot::take(peer), tls.clone(), routes.clone(), stop.child_token()));
            }
            Some(_) = connections.join_next() => {}
            () = stop.cancelled() => break,
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

async fn converse(
    socket: TcpStream,
    slot: Arc<Slot>,
    tls: Option<Arc<Tls>>,
    routes: Router,
    stop: CancellationToken,
) {
    let _ = socket.set_nodelay(true);
    let talk = async {
        let (socket, routes) = match tls {
            // Boxed, or every idle stream would keep room for a handshake.
            Some(tls) => stop.run_until_cancelled(Box::pin(tls.open(socket, routes))).await??,
            None => (Box::new(socket) as _, routes),
        };
        let service = service_fn(|request| answer(routes.clone(), slot.clone(), request));
        let mut connection = pin!(
            http1::Builder::new()
                .max_buf_size(HEADER_BYTES)
                .header_read_timeout(None)
                .serve_connection(TokioIo::new(socket), service)
        );
        if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok()?;
        }
        Some(())
    };
    tokio::select! {
        // In this order, since it is talking that moves the deadline.
        biased;
        _ = talk => {}
        () = slot.overdue() => {}
        () = slot.evicted() => {}
    }
}

impl Tls {
    async fn open(&self, socket: TcpStream, routes: Router) -> Option<(Box<dyn Socket>, Router)> {
        let mut first = [0];
        socket.peek(&mut first).await.ok()?;
        if first != [TLS_HANDSHAKE] {
            return Some((Box::new(socket), self.plain_routes.clone()));
        }
        let mut secured = self.acceptor.accept(socket).await.ok()?;
        if secured.get_ref().1.alpn_protocol() == Some(ACME_PROTOCOL) {
            let _ = secured.shutdown().await;
            return None;
        }
        Some((Box::new(secured), routes))
    }
}

async fn answer(
    mut routes: Router,
    slot: Arc<Slot>,
    mut request: Request<Incoming>,
) -> Result<axum::response::Response, Infallible> {
    slot.enter(Phase::Served);
    request.extensions_mut().insert(ConnectInfo(slot.peer));
    let due = Instant::now() + BODY_TIME;
    let request = request.map(|body| Arriving {
        body: Limited::new(body, BODY_BYTES),
        slot: slot.clone(),
        due,
        bytes: 0,
    });
    let (response, answering) = (routes.call(request).await?, Answering(slot));
    // A whole answer waits only for its client to read it. Streams are opened only for those with a credential.
    if response.size_hint().exact().is_some() {
        return Ok(response);
    }
    let hold = move |frame| {
        let _ = &answering;
        frame
    };
    Ok(response.map(|body| Body::new(body.map_frame(hold))))
}

/// When it is dropped, it is the client's turn again.
struct Answering(Arc<Slot>);

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.enter(Phase::Idle { due: Instant::now() + IDLE_TIME });
    }
}

/// A request's body. While a handler waits for more of it, the connection counts as waiting.
struct Arriving {
    body: Limited<Incoming>,
    slot: Arc<Slot>,
    due: Instant,
    bytes: usize,
}

impl HttpBody for Arriving {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        match &polled {
            Poll::Pending => self.slot.enter(Phase::Uploading { due: self.due, bytes: self.bytes }),
            Poll::Ready(Some(Ok(frame))) => self.bytes += frame.data_ref().map_or(0, Bytes::len),
            Poll::Ready(_) => self.slot.end_upload(),
        }
        polled
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Arriving {
    fn drop(&mut self) {
        self.slot.end_upload();
    }
}

/// A request's bearer token, or nothing.
pub fn bearer(headers: &HeaderMap) -> &str {
    let credentials =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, token)| token.trim())
}
