//! Shares out connections, so that no client can crowd out the others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rustix::process::{Resource, getrlimit};
use tokio::sync::Notify;
use tokio::time::Instant;

/// For the TLS handshake and the first request's headers.
const OPENING_TIME: Duration = Duration::from_secs(10);
pub const HEADER_BYTES: usize = 32 << 10;
const MAX_WAITING: u64 = 2048;
const MAX_SERVED: u64 = 20_000;

#[derive(Clone, Copy)]
pub enum Phase {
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
        static WAITING: LazyLock<Mutex<Room>> = LazyLock::new(|| Room::new(MAX_WAITING, 4));
        static SERVED: LazyLock<Mutex<Room>> = LazyLock::new(|| Room::new(MAX_SERVED, 2));
        if matches!(self, Self::Served) { SERVED.lock() } else { WAITING.lock() }
    }

    /// A half-read body takes the place of as many connections as would use its memory.
    fn weight(self) -> u64 {
        if let Self::Uploading { bytes, .. } = self { 1 + (bytes / HEADER_BYTES) as u64 } else { 1 }
    }
}

/// One connection's place in a [`Room`].
pub struct Slot {
    pub peer: SocketAddr,
    place: Mutex<(Phase, Ticket)>,
    evicted: Arc<Notify>,
}

impl Slot {
    pub fn take(peer: SocketAddr) -> Arc<Self> {
        let (phase, evicted) = (Phase::Idle { due: Instant::now() + OPENING_TIME }, Arc::default());
        let ticket = phase.room().admit(subscriber(peer.ip()), phase.weight(), &evicted);
        Arc::new(Self { peer, place: Mutex::new((phase, ticket)), evicted })
    }

    pub fn enter(&self, next: Phase) {
        let (phase, ticket) = &mut *self.place.lock();
        phase.room().release(*ticket);
        (*phase, *ticket) = (next, next.room().admit(ticket.client, next.weight(), &self.evicted));
    }

    pub fn end_upload(&self) {
        if matches!(self.phase(), Phase::Uploading { .. }) {
            self.enter(Phase::Served);
        }
    }

    fn phase(&self) -> Phase {
        self.place.lock().0
    }

    pub async fn evicted(&self) {
        self.evicted.notified().await;
    }

    pub async fn overdue(&self) {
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

impl Drop for Slot {
    fn drop(&mut self) {
        let (phase, ticket) = *self.place.lock();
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
    /// Each slot's weight and how to end its connection, by ticket number.
    slots: BTreeMap<u64, (u64, Arc<Notify>)>,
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
        share.slots.insert(self.issued, (weight, evicted.clone()));
        Ticket { client, number: self.issued }
    }

    fn next_to_go(&self) -> Option<Ticket> {
        let oldest = self.clients.iter().filter_map(|(&client, share)| {
            Some((share.used, Ticket { client, number: *share.slots.first_key_value()?.0 }))
        });
        oldest.max_by_key(|(used, ticket)| (*used, Reverse(ticket.number))).map(|(_, ticket)| ticket)
    }

    /// `None` if it has been evicted already.
    fn release(&mut self, Ticket { client, number }: Ticket) -> Option<Arc<Notify>> {
        let share = self.clients.get_mut(&client)?;
        let (weight, evicted) = share.slots.remove(&number)?;
        self.used -= weight;
        share.used -= weight;
        if share.slots.is_empty() {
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
