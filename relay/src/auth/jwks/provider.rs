//! An identity provider as the config names it, and fetching its key set.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use hyper::{StatusCode, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::config::read_pem;

/// A token with an unknown key waits this long at most.
const FETCH_LIMIT: Duration = Duration::from_secs(5);
const MAX_SET_BYTES: u64 = 1024 * 1024;

/// Whose keys may sign tokens, and where they are published.
#[derive(Clone)]
pub struct Provider {
    pub(super) url: Uri,
    /// What the `iss` of its tokens must be.
    pub(super) issuer: String,
    roots: RootCerts,
}

impl Provider {
    /// Checks the settings, and contacts nothing. An error has the key of `[tokens]` that is wrong, and the cause.
    pub fn new(url: &str, issuer: Option<&str>, ca_file: Option<&Path>) -> Result<Self, (&'static str, String)> {
        let url = parse_url(url).map_err(|cause| ("jwks_url", cause.to_owned()))?;
        let Some(issuer) = issuer.filter(|issuer| !issuer.is_empty()) else {
            let cause = "a provider's keys may sign for others too, so `jwks_url` needs `issuer`; give its `iss`";
            return Err(("issuer", cause.into()));
        };
        let roots = ca_file.map(read_roots).transpose().map_err(|cause| ("jwks_ca_file", cause))?;
        Ok(Self { url, issuer: issuer.to_owned(), roots: roots.unwrap_or(RootCerts::WebPki) })
    }

    /// The text of the key set. Blocks.
    pub(super) fn fetch(&self) -> Result<String, String> {
        let mut settings = ureq::Agent::config_builder()
            .timeout_global(Some(FETCH_LIMIT))
            // A redirect could lead to plain HTTP, or to somebody else's keys.
            .max_redirects(0)
            .http_status_as_error(false)
            .tls_config(TlsConfig::builder().root_certs(self.roots.clone()).build());
        if is_loopback(&self.url) {
            settings = settings.proxy(None);
        }
        let request = settings.build().new_agent().get(&self.url).header("accept", "application/json");
        let mut response = request.call().map_err(|error| error.to_string())?;
        if response.status() != StatusCode::OK {
            return Err(format!("its server answered {}", response.status()));
        }
        response.body_mut().with_config().limit(MAX_SET_BYTES).read_to_string().map_err(|error| error.to_string())
    }
}

fn parse_url(text: &str) -> Result<Uri, &'static str> {
    let url: Uri = text.trim().parse().map_err(|_| "it is not a URL such as \"https://id.example/jwks.json\"")?;
    match url.scheme_str() {
        _ if url.authority().is_some_and(|host| host.as_str().contains('@')) => Err("it takes no user or password"),
        Some("https") => Ok(url),
        Some("http") if is_loopback(&url) => Ok(url),
        _ => {
            Err("whoever can change the keys on their way gets in, so it must start with https://, except on loopback")
        }
    }
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn read_roots(path: &Path) -> Result<RootCerts, String> {
    let text = read_pem(path)?;
    let certificate = |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
    let certificates: Vec<_> = parse_pem(text.as_bytes()).filter_map(certificate).collect();
    if certificates.is_empty() {
        return Err(format!("{path:?} has no certificate in PEM"));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}
