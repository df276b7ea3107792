//! Stands between the server and one of its fakes, and breaks the line in a chosen way.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::support::until;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Down,
    /// It takes the request, and says nothing until its client gives up.
    Hang,
    TooManyRequests,
    Garbage,
    /// It passes the request on, and all but the end of the answer's first part back.
    Cut,
}

pub struct Proxy {
    pub url: String,
    fault: watch::Sender<Option<Fault>>,
    struck: Arc<AtomicUsize>,
}

impl Proxy {
    pub async fn before(fake: &str) -> Self {
        let (listener, mut url) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), url::Url::parse(fake).unwrap());
        let port = url.port().unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let proxy = Self { url: url.into(), fault: watch::Sender::new(None), struck: Arc::default() };
        let (fault, struck) = (proxy.fault.clone(), proxy.struck.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(client, port, fault.subscribe(), struck.clone()));
            }
        });
        proxy
    }

    /// Breaks the open connections, and each new one until `mend`.
    pub fn strike(&self, fault: Fault) {
        self.struck.store(0, Ordering::Relaxed);
        self.fault.send_replace(Some(fault));
    }

    /// Once the fault has been met.
    pub async fn mend(&self) {
        until("the fault to be met", || (self.struck.load(Ordering::Relaxed) > 0).then_some(())).await;
        self.fault.send_replace(None);
    }
}

async fn serve(
    mut client: TcpStream,
    port: u16,
    mut fault: watch::Receiver<Option<Fault>>,
    struck: Arc<AtomicUsize>,
) {
    let (mut fake, mut buffer) = (TcpStream::connect(("127.0.0.1", port)).await.unwrap(), vec![0; 1 << 16]);
    let now = *fault.borrow_and_update();
    let canned = |status: &str, body: &str| {
        format!(
            "HTTP/1.1 {status}\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    let answer = match now {
        None => {
            return tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut client, &mut fake) => {}
                _ = fault.wait_for(Option::is_some) => {}
            };
        }
        Some(Fault::Down) => Vec::new(),
        Some(Fault::Hang) => {
            tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(|_| Vec::new()).unwrap_or_default()
        }
        Some(Fault::TooManyRequests) => client
            .read(&mut buffer)
            .await
            .map(|_| canned("429 Too Many Requests", "slow down"))
            .unwrap_or_default()
            .into(),
        Some(Fault::Garbage) => client
            .read(&mut buffer)
            .await
            .map(|_| canned("200 OK", "{\"\u{0}<html>\u{fffd}"))
            .unwrap_or_default()
            .into(),
        Some(Fault::Cut) => {
            let (mut answers, mut requests) = fake.split();
            let length = tokio::select! {
                _ = tokio::io::copy(&mut client, &mut requests) => 0,
                length = answers.read(&mut buffer) => length.unwrap_or(0),
            };
            buffer[..length * 3 / 4].into()
        }
    };
    let _ = client.write_all(&answer).await;
    struck.fetch_add(1, Ordering::Relaxed);
}
