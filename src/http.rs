//! HTTP, within bounds both ways: the outgoing client, whose errors leak no URL, and listening.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{ConnectInfo, Request};
use axum::serve::Listener;
use axum::{BoxError, Router};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use reqwest::{Certificate, Client, ClientBuilder, Response, header};
use rustix::process::{Resource, getrlimit};
use sse_stream::{Sse, SseByteStream};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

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

fn chunks(response: Response, limit: usize, silence: Duration) -> impl Stream<Item = Result<Bytes>> {
    futures_util::stream::try_unfold((response, 0), move |(mut response, read)| async move {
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

/// The health part that is `ok` while the main listener has a valid certificate. It is absent without TLS.
pub const CERTIFICATE: &str = "certificate";
/// A part of its own, since a certificate that cannot be renewed still serves for weeks.
pub const RENEWAL: &str = "certificate_renewal";
/// What a certificate authority asks for in the handshake when it checks a domain (RFC 8737).
pub const ACME_PROTOCOL: &[u8] = b"acme-tls/1";

/// For the TLS handshake and the first request's headers.
const OPENING_TIME: Duration = Duration::from_secs(10);
/// From an answer to the end of the next headers. Clients and proxies give up sooner, so they seldom meet a closing one.
const IDLE_TIME: Duration = Duration::from_secs(125);
const BODY_TIME: Duration = Duration::from_secs(30);
const HEADER_BYTES: usize = 32 << 10;
/// Most routes have a lower limit of their own.
const BODY_BYTES: usize = 1 << 20;
const MOST_WAITING: u64 = 2048;
const MOST_SERVED: u64 = 20_000;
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
                connections.spawn(converse(socket, Seat::take(peer), tls.clone(), routes.clone(), stop.child_token()));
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
    seat: Arc<Seat>,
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
        let service = service_fn(|request| answer(routes.clone(), seat.clone(), request));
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
        () = seat.overdue() => {}
        () = seat.evicted.notified() => {}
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
    seat: Arc<Seat>,
    mut request: Request<Incoming>,
) -> Result<axum::response::Response, Infallible> {
    seat.enter(Phase::Served);
    request.extensions_mut().insert(ConnectInfo(seat.peer));
    let due = Instant::now() + BODY_TIME;
    let request = request.map(|body| Arriving {
        body: Limited::new(body, BODY_BYTES),
        seat: seat.clone(),
        due,
        bytes: 0,
    });
    let (response, answering) = (routes.call(request).await?, Answering(seat));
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
struct Answering(Arc<Seat>);

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.enter(Phase::Idle { due: Instant::now() + IDLE_TIME });
    }
}

/// A request's body. While a handler waits for more of it, the connection counts as waiting.
struct Arriving {
    body: Limited<Incoming>,
    seat: Arc<Seat>,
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
            Poll::Pending => self.seat.enter(Phase::Uploading { due: self.due, bytes: self.bytes }),
            Poll::Ready(Some(Ok(frame))) => self.bytes += frame.data_ref().map_or(0, Bytes::len),
            Poll::Ready(_) => self.seat.end_upload(),
        }
        polled
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Arriving {
    fn drop(&mut self) {
        self.seat.end_upload();
    }
}

#[derive(Clone, Copy)]
enum Phase {
    /// The client owes a handshake or a request, or has an answer to read.
    Idle {
        due: Instant,
    },
    Uploading {
        due: Instant,
        bytes: usize,
    },
    /// A handler is at work, or its stream is open. That has no time limit.
    Served,
}

impl Phase {
    /// Connections that wait for their client have a room of their own, so no number of them displaces one that is served.
    /// All listeners share the rooms, as they share memory and file descriptors.
    fn room(self) -> MutexGuard<'static, Room> {
        static WAITING: LazyLock<Mutex<Room>> = LazyLock::new(|| Room::new(MOST_WAITING, 4));
        static SERVED: LazyLock<Mutex<Room>> = LazyLock::new(|| Room::new(MOST_SERVED, 2));
        lock(if matches!(self, Self::Served) { &SERVED } else { &WAITING })
    }

    /// A half-read body takes the place of as many connections as would use its memory.
    fn weight(self) -> u64 {
        if let Self::Uploading { bytes, .. } = self { 1 + (bytes / HEADER_BYTES) as u64 } else { 1 }
    }
}

/// One connection's place in a [`Room`].
struct Seat {
    peer: SocketAddr,
    place: Mutex<(Phase, Ticket)>,
    evicted: Arc<Notify>,
}

impl Seat {
    fn take(peer: SocketAddr) -> Arc<Self> {
        let (phase, evicted) = (Phase::Idle { due: Instant::now() + OPENING_TIME }, Arc::default());
        let ticket = phase.room().admit(subscriber(peer.ip()), phase.weight(), &evicted);
        Arc::new(Self { peer, place: Mutex::new((phase, ticket)), evicted })
    }

    fn enter(&self, next: Phase) {
        let (phase, ticket) = &mut *lock(&self.place);
        phase.room().release(*ticket);
        (*phase, *ticket) = (next, next.room().admit(ticket.client, next.weight(), &self.evicted));
    }

    fn end_upload(&self) {
        if matches!(self.phase(), Phase::Uploading { .. }) {
            self.enter(Phase::Served);
        }
    }

    fn phase(&self) -> Phase {
        lock(&self.place).0
    }

    async fn overdue(&self) {
        let mut timer = pin!(tokio::time::sleep(OPENING_TIME));
        poll_fn(|context| {
            let (Phase::Idle { due } | Phase::Uploading { due, .. }) = self.phase() else {
                return Poll::Pending;
            };
            if timer.deadline() != due {
                timer.as_mut().reset(due);
            }
            timer.as_mut().poll(context)
        })
        .await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let (phase, ticket) = *lock(&self.place);
        phase.room().release(ticket);
    }
}

/// Never refuses a connection. When it is full, the client that holds the most of it loses its oldest.
struct Room {
    size: u64,
    used: u64,
    issued: u64,
    clients: HashMap<IpAddr, Share>,
}

#[derive(Default)]
struct Share {
    used: u64,
    /// Each seat's weight and how to end its connection, by ticket number.
    seats: BTreeMap<u64, (u64, Arc<Notify>)>,
}

#[derive(Clone, Copy)]
struct Ticket {
    client: IpAddr,
    number: u64,
}

impl Room {
    /// It takes at most one `part` in so many of the file descriptors, since the store and outgoing calls need theirs.
    fn new(most: u64, part: u64) -> Mutex<Self> {
        let size = getrlimit(Resource::Nofile).current.map_or(most, |files| most.min(files / part));
        Mutex::new(Self { size, used: 0, issued: 0, clients: HashMap::new() })
    }

    fn admit(&mut self, client: IpAddr, weight: u64, evicted: &Arc<Notify>) -> Ticket {
        while self.used + weight > self.size
            && let Some(evicted) = self.next_to_go().and_then(|ticket| self.release(ticket))
        {
            evicted.notify_one();
        }
        let share = self.clients.entry(client).or_default();
        self.issued += 1;
        self.used += weight;
        share.used += weight;
        share.seats.insert(self.issued, (weight, evicted.clone()));
        Ticket { client, number: self.issued }
    }

    fn next_to_go(&self) -> Option<Ticket> {
        let oldest = self.clients.iter().filter_map(|(&client, share)| {
            Some((share.used, Ticket { client, number: *share.seats.first_key_value()?.0 }))
        });
        oldest.max_by_key(|(used, ticket)| (*used, Reverse(ticket.number))).map(|(_, ticket)| ticket)
    }

    /// `None` if it has been evicted already.
    fn release(&mut self, Ticket { client, number }: Ticket) -> Option<Arc<Notify>> {
        let share = self.clients.get_mut(&client)?;
        let (weight, evicted) = share.seats.remove(&number)?;
        self.used -= weight;
        share.used -= weight;
        if share.seats.is_empty() {
            self.clients.remove(&client);
        }
        Some(evicted)
    }
}

/// The address by which a client is counted. One subscriber has a whole /64.
pub fn subscriber(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(ip) => IpAddr::V6((ip.to_bits() >> 64 << 64).into()),
        ip => ip,
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
