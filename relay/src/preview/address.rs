//! The setting `preview_url`: which origin shows which port, and which requests are for a preview at all.

use data_encoding::BASE32_DNSSEC;
use hyper::http::uri::Authority;
use ring::digest::{SHA256, digest};
use serde::Deserialize;

use crate::config::WebAddress;

/// Stands in for `*` while the rest of the setting is parsed as an ordinary URL.
const PLACEHOLDER: &str = "wildcard";
/// 80 bits, so that nobody can find a target name whose previews get the origins of another's.
const TARGET_HASH_BYTES: usize = 10;
const TARGET_HASH_CHARS: usize = TARGET_HASH_BYTES * 8 / 5;

/// Where previews are served: one origin, or with `*` an origin for each target and port.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct PreviewUrl {
    scheme: String,
    /// With a wildcard, what follows the `*`, including the dot.
    host: String,
    /// Empty for the scheme's default, and otherwise with its colon.
    port: String,
    has_wildcard: bool,
}

/// The preview origin that a request has come to.
#[derive(Clone, Debug)]
pub struct Site {
    url: PreviewUrl,
    origin: String,
}

impl PreviewUrl {
    /// The origin that shows `port` of `target`. It does not depend on any key, so the app's storage in the browser
    /// outlives restarts and rotations.
    pub fn origin_of(&self, target: &str, port: u16) -> String {
        if !self.has_wildcard {
            return self.origin_with("");
        }
        let hash = BASE32_DNSSEC.encode(&digest(&SHA256, target.as_bytes()).as_ref()[..TARGET_HASH_BYTES]);
        self.origin_with(&format!("{port}-{hash}"))
    }

    /// The site of a request with this `Host`, if that is a preview's.
    pub fn site(&self, host: &Authority) -> Option<Site> {
        let name = host.host().to_ascii_lowercase();
        let name = name.strip_suffix('.').unwrap_or(&name);
        let label = name.strip_suffix(&self.host)?;
        let is_preview = if self.has_wildcard {
            // Other names under `localhost` are ordinary ways to reach a relay on this machine.
            !label.is_empty() && (self.host != ".localhost" || is_generated(label))
        } else {
            label.is_empty() && self.has_port(host.port_u16())
        };
        is_preview.then(|| Site { url: self.clone(), origin: self.origin_with(label) })
    }

    /// Whether each target and port has an origin of its own.
    pub fn keeps_apps_apart(&self) -> bool {
        self.has_wildcard
    }

    /// Whether a request for `address` would be taken for a preview.
    pub fn covers(&self, address: &str) -> bool {
        let authority = address.rsplit_once("://").map_or(address, |(_, rest)| rest);
        Authority::try_from(authority).is_ok_and(|host| self.site(&host).is_some())
    }

    /// Whether a host name is for previews alone. TLS tells no port, so a name that the relay's own routes may share,
    /// on another port, does not count.
    pub fn owns_name(&self, name: &str) -> bool {
        self.has_wildcard && self.covers(name)
    }

    fn has_port(&self, port: Option<u16>) -> bool {
        let default = if self.scheme == "https" { 443 } else { 80 };
        self.port == port.filter(|port| *port != default).map(|port| format!(":{port}")).unwrap_or_default()
    }

    fn origin_with(&self, label: &str) -> String {
        format!("{}://{label}{}{}", self.scheme, self.host, self.port)
    }
}

fn is_generated(label: &str) -> bool {
    label.split_once('-').is_some_and(|(port, hash)| port.parse::<u16>().is_ok() && hash.len() == TARGET_HASH_CHARS)
}

impl Site {
    pub(super) fn origin(&self) -> &str {
        &self.origin
    }

    pub(super) fn is_https(&self) -> bool {
        self.url.scheme == "https"
    }

    /// Whether all targets and ports take turns on this origin.
    pub(super) fn is_shared(&self) -> bool {
        !self.url.has_wildcard
    }

    /// The origin at which the same relay shows `port` of `target`.
    pub(super) fn origin_of(&self, target: &str, port: u16) -> String {
        self.url.origin_of(target, port)
    }
}

impl TryFrom<String> for PreviewUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mistyped = |cause| format!("{cause}; write it like \"https://*.preview.example\"");
        let plain = text.replacen("://*.", &format!("://{PLACEHOLDER}."), 1);
        let has_wildcard = plain != text;
        if plain.contains('*') {
            return Err(mistyped("`*` can only be the whole first part of the host name"));
        }
        let address = WebAddress::try_from(plain).ok().filter(WebAddress::is_http);
        let address =
            address.ok_or_else(|| mistyped("it must be an http:// or https:// URL, with no user or query"))?;
        if !address.path().is_empty() {
            return Err(mistyped("an app is served at `/`, so it takes no path"));
        }
        let (scheme, authority) = address.origin().split_once("://").unwrap_or_default();
        let port = authority.strip_prefix(address.host()).unwrap_or_default();
        if !port.is_empty() && !port[1..].parse::<u16>().is_ok_and(|port| port > 0) {
            return Err(mistyped("its port must be from 1 to 65535"));
        }
        let host = if has_wildcard { &address.host()[PLACEHOLDER.len()..] } else { address.host() };
        let host = host.strip_suffix('.').unwrap_or(host);
        let ends_in_number = host.rsplit('.').next().is_some_and(|last| last.bytes().all(|byte| byte.is_ascii_digit()));
        if has_wildcard && ends_in_number {
            return Err(mistyped("`*` needs a domain name after it"));
        }
        Ok(Self { scheme: scheme.into(), host: host.into(), port: port.into(), has_wildcard })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> PreviewUrl {
        PreviewUrl::try_from(text.to_owned()).unwrap()
    }

    #[test]
    fn a_wildcard_gives_each_target_and_port_its_own_origin() {
        let url = url("HTTPS://*.Preview.Example:443/");
        let origins = [("gpu", 80), ("gpu", 81), ("cpu", 80)].map(|(target, port)| url.origin_of(target, port));
        assert!(origins[0] != origins[1] && origins[0] != origins[2]);
        for origin in origins {
            assert!(origin.starts_with("https://8") && origin.ends_with(".preview.example"), "{origin}");
            let host = Authority::try_from(&origin["https://".len()..]).unwrap();
            assert_eq!(url.site(&host).unwrap().origin(), origin);
        }
    }

    #[test]
    fn only_the_configured_names_are_previews() {
        let wildcard = url("https://*.preview.example");
        assert!(wildcard.covers("any.preview.example:8443") && wildcard.covers("ANY.preview.example."));
        assert!(!wildcard.covers("preview.example") && !wildcard.covers("mypreview.example"));

        let single = url("https://box.example:8443");
        assert!(single.covers("https://box.example:8443"));
        assert!(!single.covers("https://box.example") && !single.covers("my.box.example:8443"));
        assert!(url("https://box.example").covers("box.example:443"));

        let local = url("http://*.localhost:7420");
        assert!(local.covers(&local.origin_of("local", 5173)));
        assert!(!local.covers("ide.localhost:7420") && !local.covers("localhost:7420"));
    }

    #[test]
    fn a_mistyped_setting_is_refused() {
        let texts = [
            "*.preview.example",
            "https://*",
            "https://*.",
            "https://a*.example",
            "https://a.*.example",
            "https://*.*.example",
            "https://*.example/app",
            "https://*.example?x",
            "https://*.example:0",
            "https://me@preview.example",
            "http://*.127.0.0.1",
            "ftp://*.example",
        ];
        for text in texts {
            assert!(PreviewUrl::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
