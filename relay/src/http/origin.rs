//! The checks on `Host` and `Origin`, which keep other sites' pages away from a relay that their visitor can reach.

use std::net::IpAddr;

use hyper::header::{HOST, HeaderMap, ORIGIN};
use hyper::http::uri::Authority;

use crate::config::{Config, WebAddress};
use crate::refusal::{Refusal, code};

/// On loopback a foreign name means that somebody has pointed it there: DNS rebinding. No browser omits the header.
pub fn check_host(config: &Config, headers: &HeaderMap, on_loopback: bool) -> Result<(), Refusal> {
    if !on_loopback || !headers.contains_key(HOST) {
        return Ok(());
    }
    let is_public = |name: &str| config.public_url.as_ref().is_some_and(|url| url.host().eq_ignore_ascii_case(name));
    match host(headers) {
        Some(host) if is_loopback_name(host.host()) || is_public(host.host()) => Ok(()),
        _ => {
            let message = "the relay does not know the name that it was called by; set `public_url` in its config, or \
                           pass --public-url to `up`";
            Err(Refusal::new(code::HOST_REFUSED, message))
        }
    }
}

/// Programs send no `Origin`, and need none: the token is what lets anybody in.
pub fn check_origin(config: &Config, headers: &HeaderMap) -> Result<(), Refusal> {
    let Some(header) = headers.get(ORIGIN) else { return Ok(()) };
    let origin = header.to_str().ok().and_then(|text| WebAddress::try_from(text.to_owned()).ok());
    let Some(origin) = origin else {
        let message = "the page has no origin, as when it is a file or sandboxed; serve it from a listed origin";
        return Err(Refusal::new(code::ORIGIN_REFUSED, message));
    };
    let is_listed = config.origins.iter().chain(&config.public_url).any(|listed| listed.origin() == origin.origin());
    if is_listed || own_origin(config, headers).is_some_and(|own| own.origin() == origin.origin()) {
        return Ok(());
    }
    let message =
        format!("pages from {:?} may not use this relay; add that to `origins` in its config", origin.origin());
    Err(Refusal::new(code::ORIGIN_REFUSED, message))
}

/// `Host` says what the relay's own origin is only where a stranger's name could not have led here: under TLS, whose
/// certificate vouches for the name, or when it is no name from the DNS.
fn own_origin(config: &Config, headers: &HeaderMap) -> Option<WebAddress> {
    let host = host(headers)?;
    let scheme = match config.tls {
        Some(_) => "https",
        None if is_loopback_name(host.host()) || address(host.host()).is_some() => "http",
        None => return None,
    };
    WebAddress::try_from(format!("{scheme}://{host}")).ok()
}

pub fn host(headers: &HeaderMap) -> Option<Authority> {
    Authority::try_from(headers.get(HOST)?.as_bytes()).ok().filter(|host| !host.as_str().contains('@'))
}

fn is_loopback_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name == "localhost" || name.ends_with(".localhost") || address(&name).is_some_and(|address| address.is_loopback())
}

fn address(name: &str) -> Option<IpAddr> {
    name.trim_matches(['[', ']']).parse().ok()
}

#[cfg(test)]
mod tests {
    use pi_env_host::Target;

    use super::*;

    /// The tests with real sockets stay on loopback, where the check on `Host` comes first.
    #[test]
    fn beyond_loopback_and_without_tls_a_name_does_not_vouch_for_its_own_origin() {
        let config = Config::for_target(Target::local("here"), "state".into());
        let outcome = |host: &str| {
            let origin = format!("http://{host}");
            let headers = [(HOST, host.parse().unwrap()), (ORIGIN, origin.parse().unwrap())].into_iter().collect();
            check_host(&config, &headers, false)
                .and_then(|()| check_origin(&config, &headers))
                .map_err(|refusal| refusal.code)
        };
        assert_eq!(outcome("192.0.2.7:7420"), Ok(()));
        assert_eq!(outcome("localhost:8080"), Ok(()));
        assert_eq!(outcome("rebound.example:7420"), Err(code::ORIGIN_REFUSED));
    }
}
