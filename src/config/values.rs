//! The kinds of value a setting can hold, each checked as it is read.

use std::fmt;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use serde::{Deserialize, Serialize, Serializer};
use url::{Host, Url};

const MASK: &str = "********";

/// A credential. It prints and serialises as a mask; only [`Secret::expose`] gives the text.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// `text` without this secret, for remote errors that quote the request.
    pub fn scrub(&self, text: &str) -> String {
        text.replace(&self.0, MASK)
    }
}

impl TryFrom<String> for Secret {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic()) {
            Ok(Self(text))
        } else {
            Err("it holds a space or a character outside ASCII; copy it again")
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(MASK)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(MASK)
    }
}

/// An HTTP or HTTPS address. It prints without its credentials and query, where keys tend to hide.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct WebUrl(Url);

impl WebUrl {
    /// An address written in the source.
    pub fn fixed(text: &str) -> Self {
        Self::try_from(text.to_owned()).expect("built-in addresses are valid")
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(self.0.host_str().unwrap_or_default())
    }

    /// This address with `segments` added to its path, each escaped as one segment.
    pub fn join(&self, segments: &[&str]) -> Url {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }
}

impl TryFrom<String> for WebUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Url::parse(&text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .map(Self)
            .ok_or("expected an address that starts with http:// or https://")
    }
}

impl fmt::Display for WebUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = &self.0;
        write!(out, "{}://", url.scheme())?;
        if !url.username().is_empty() || url.password().is_some() {
            write!(out, "{MASK}@")?;
        }
        let place = &url[url::Position::BeforeHost..url::Position::AfterPath];
        out.write_str(place.trim_end_matches('/'))?;
        url.query().map_or(Ok(()), |_| write!(out, "?{MASK}"))
    }
}

impl fmt::Debug for WebUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Serialize for WebUrl {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// A host's name, in lower case and ASCII.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Domain(String);

impl Domain {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Domain {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        match Host::parse(text.trim().trim_end_matches('.')) {
            Ok(Host::Domain(name)) if name.split('.').all(is_label) => Ok(Self(name)),
            _ => Err("expected a name such as bot.example.org, with no https://, port or path"),
        }
    }
}

/// Where to listen. A bare `:port` means every interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Listen(pub SocketAddr);

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let any_host = if text.starts_with(':') { "0.0.0.0" } else { "" };
        format!("{any_host}{text}")
            .to_socket_addrs()
            .ok()
            .and_then(|found| found.min_by_key(SocketAddr::is_ipv6))
            .map(Self)
            .ok_or_else(|| format!("expected host:port or :port, as in 127.0.0.1:8081; found `{text}`"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Dollars(f64);

impl Dollars {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<String> for Dollars {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let amount = text.trim_start_matches('$').parse().ok().filter(|amount| (0.0..1e9).contains(amount));
        amount.map(Self).ok_or_else(|| format!("expected an amount such as 2.50; found `{text}`"))
    }
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
