//! How times, sizes, counts and addresses are spelled.

use std::net::SocketAddr;
use std::time::Duration;

use bytesize::ByteSize;
use hyper::Uri;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
const MAX_COUNT: u64 = 100_000_000;

/// Lets a number without its unit get a better message than "invalid type".
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or text in quotes such as \"15m\" or \"16 MiB\"")]
enum Scalar {
    Number(u64),
    Text(String),
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // To humantime, "15M" is fifteen months.
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) => Err(format!("{text:?} is more than 100 years")),
        Err(_) => {
            Err(format!("{text:?} is not a time; write a number and its unit, such as \"30s\", \"15m\" or \"1h\""))
        }
    }
}

pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    match Scalar::deserialize(input)? {
        Scalar::Text(text) => parse_duration(&text).map_err(Error::custom),
        Scalar::Number(0) => Ok(Duration::ZERO),
        Scalar::Number(n) => Err(Error::custom(format!("{n} has no unit; write \"{n}s\" or \"{n}m\", in quotes"))),
    }
}

pub fn timeout<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    Some(duration(input)?).filter(|time| !time.is_zero()).ok_or_else(|| Error::custom("it must be more than zero"))
}

pub fn size<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    size_from(input, ByteSize::kib(1))
}

pub fn buffer_size<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    size_from(input, ByteSize::b(pi_env_session::SMALLEST_BUFFER_BYTES as u64))
}

fn size_from<'de, D: Deserializer<'de>>(input: D, least: ByteSize) -> Result<usize, D::Error> {
    let size = match Scalar::deserialize(input)? {
        Scalar::Number(bytes) => ByteSize::b(bytes),
        Scalar::Text(text) => text.trim().parse().map_err(|_| {
            Error::custom(format!("{text:?} is not a size; write a number and its unit, such as \"16 MiB\""))
        })?,
    };
    let most = ByteSize::tib(1);
    let bytes = usize::try_from(size.as_u64()).ok().filter(|_| (least..=most).contains(&size));
    bytes.ok_or_else(|| Error::custom(format!("{size} is not between {least} and {most}")))
}

pub fn count<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    match Scalar::deserialize(input) {
        Ok(Scalar::Number(count @ 1..=MAX_COUNT)) => Ok(count as usize),
        _ => Err(Error::custom(format!("it must be a whole number from 1 to {MAX_COUNT}, without quotes"))),
    }
}

/// An address and port to listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listen(pub SocketAddr);

impl<'de> Deserialize<'de> for Listen {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = match Scalar::deserialize(input) {
            Ok(Scalar::Text(text)) => text.trim().replace("localhost:", "127.0.0.1:"),
            _ => String::new(),
        };
        let advice = "expected an IP address and a port in quotes, such as \"127.0.0.1:7420\" or \"[::]:7420\"";
        text.parse().map(Self).map_err(|_| Error::custom(advice))
    }
}

/// An absolute URL without query, spelled as a browser spells an origin: in lower case and without a default port.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct WebAddress {
    origin: String,
    host: String,
    path: String,
}

impl WebAddress {
    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn is_http(&self) -> bool {
        self.origin.starts_with("http://") || self.origin.starts_with("https://")
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// Empty, or with a slash at the start and none at the end.
    pub fn path(&self) -> &str {
        &self.path
    }
}

impl std::fmt::Display for WebAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.origin, self.path)
    }
}

impl TryFrom<String> for WebAddress {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.contains('@') {
            return Err("a URL here takes no user or password".into());
        }
        if text.contains('*') {
            return Err(format!("{text:?} is a pattern; write each address out in full"));
        }
        let mistyped = || format!("{text:?} is not a URL such as \"https://ide.example\" (in ASCII, with no query)");
        let uri: Uri = text.trim().parse().map_err(|_| mistyped())?;
        let (Some(scheme), Some(authority), None) = (uri.scheme_str(), uri.authority(), uri.query()) else {
            return Err(mistyped());
        };
        let scheme = scheme.to_lowercase();
        let (scheme, default_port) = match &*scheme {
            "http" | "ws" => ("http", ":80"),
            "https" | "wss" => ("https", ":443"),
            // Extensions and desktop shells have schemes of their own.
            other => (other, ":"),
        };
        let authority = authority.as_str().to_lowercase();
        Ok(Self {
            origin: format!("{scheme}://{}", authority.strip_suffix(default_port).unwrap_or(&authority)),
            host: uri.host().unwrap_or_default().to_lowercase(),
            path: uri.path().trim_end_matches('/').to_owned(),
        })
    }
}
