//! The changes to headers between the browser and the app.
//!
//! The app must see what it would see from a browser on its own machine, so that a dev server needs no setting. The
//! browser must get nothing that reaches beyond the preview's own origin.

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};

use super::gate::Visit;
use super::{Site, cookies};

/// These describe one connection, and so end at a proxy (RFC 9110, section 7.6.1).
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// With the first ones, a framework would take the preview's name for its own and refuse an `Origin` of localhost. The
/// relay has answered `Expect` itself.
const NOT_FOR_THE_APP: [&str; 3] = ["forwarded", "x-real-ip", "expect"];

/// The first would let another preview read this one's responses from the browser's cache. The others act on more than
/// this origin, or for longer than the link lasts.
const NOT_FOR_THE_BROWSER: [&str; 4] =
    ["access-control-allow-origin", "alt-svc", "clear-site-data", "strict-transport-security"];

const LOOPBACK_NAMES: [&str; 5] = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]"];

/// Whether a request asks to become a WebSocket, or a response agrees to.
pub fn names_websocket(headers: &HeaderMap) -> bool {
    headers.get(header::UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub fn set_websocket_upgrade(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

/// Rewrites the headers of a request that `gate` has let in.
pub fn for_app(headers: &mut HeaderMap, visit: &Visit) {
    remove_hop_by_hop(headers);
    remove_where(headers, |name| NOT_FOR_THE_APP.contains(&name) || name.starts_with("x-forwarded-"));
    let host = format!("localhost:{}", visit.link.port);
    set(headers, header::HOST, host.as_bytes());
    for name in [header::ORIGIN, header::REFERER] {
        let rest = headers.get(&name).and_then(|url| url.as_bytes().strip_prefix(visit.site.origin().as_bytes()));
        if let Some(rest @ ([] | [b'/', ..])) = rest {
            let local = [b"http://", host.as_bytes(), rest].concat();
            set(headers, name, &local);
        }
    }
}

/// Rewrites the headers of the app's response.
pub fn for_browser(headers: &mut HeaderMap, visit: &Visit) {
    remove_hop_by_hop(headers);
    // nginx in front of the relay would obey `X-Accel-Redirect` and its relatives.
    remove_where(headers, |name| NOT_FOR_THE_BROWSER.contains(&name) || name.starts_with("x-accel-"));
    cookies::adapt(headers, visit.in_cross_site_frame);
    if visit.in_cross_site_frame {
        allow_framing(headers);
    }
    let location = headers.get(header::LOCATION).map(HeaderValue::as_bytes);
    if let Some(location) = location.and_then(|url| relocate(url, &visit.site, &visit.link.target, visit.link.port)) {
        set(headers, header::LOCATION, &location);
    }
    // A cache between here and the browser would serve the response without asking for a link.
    headers.insert("cdn-cache-control", HeaderValue::from_static("no-store"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    if visit.site.is_shared() {
        // Otherwise the browser's cache would show one app's files in the next app.
        headers.append(header::VARY, HeaderValue::from_static("Cookie"));
    }
}

/// Frameworks such as Django and Rails forbid all frames by default, which would leave the IDE's pane empty. A
/// partitioned cookie exists only under the site that was given the link, so no other site gains a frame by this.
fn allow_framing(headers: &mut HeaderMap) {
    headers.remove(header::X_FRAME_OPTIONS);
    let header::Entry::Occupied(mut policies) = headers.entry(header::CONTENT_SECURITY_POLICY) else { return };
    for policy in policies.iter_mut() {
        let directives = policy.as_bytes().split(|byte| *byte == b';');
        let kept = directives.filter(|directive| !directive.trim_ascii().starts_with(b"frame-ancestors"));
        if let Ok(rest) = HeaderValue::from_bytes(kept.collect::<Vec<_>>().join(&b';').trim_ascii()) {
            *policy = rest;
        }
    }
}

/// Turns a URL on the host's loopback into the same URL of a preview. `None` leaves it as it is.
fn relocate(url: &[u8], site: &Site, target: &str, own_port: u16) -> Option<Vec<u8>> {
    let start = url.windows(2).position(|pair| pair == b"//")? + 2;
    let default_port = match &url[..start].to_ascii_lowercase()[..] {
        b"//" | b"http://" => 80,
        b"https://" => 443,
        _ => return None,
    };
    let length = url[start..].iter().take_while(|byte| !b"/?#".contains(byte)).count();
    let (authority, rest) = url[start..].split_at(length);
    let authority = str::from_utf8(authority).ok()?.to_ascii_lowercase();
    let port = match LOOPBACK_NAMES.iter().find_map(|name| authority.strip_prefix(name))? {
        "" => default_port,
        port => port.strip_prefix(':')?.parse().ok()?,
    };
    // A shared origin cannot show another port without that port's link.
    (port == own_port || !site.is_shared()).then(|| [site.origin_of(target, port).as_bytes(), rest].concat())
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let listed: Vec<_> = lists.flat_map(|list| list.split(',')).map(|name| name.trim().to_ascii_lowercase()).collect();
    remove_where(headers, |name| HOP_BY_HOP.contains(&name) || listed.iter().any(|listed| listed == name));
}

fn remove_where(headers: &mut HeaderMap, is_removed: impl Fn(&str) -> bool) {
    let names: Vec<_> = headers.keys().filter(|name| is_removed(name.as_str())).cloned().collect();
    for name in names {
        headers.remove(name);
    }
}

fn set(headers: &mut HeaderMap, name: HeaderName, value: &[u8]) {
    if let Ok(value) = HeaderValue::from_bytes(value) {
        headers.insert(name, value);
    }
}

#[cfg(test)]
mod tests {
    use super::super::PreviewUrl;
    use super::*;

    fn relocated(preview_url: &str, location: &str) -> Option<String> {
        let url = PreviewUrl::try_from(preview_url.to_owned()).unwrap();
        let own = url.origin_of("gpu", 3000);
        let site = url.site(&own["https://".len()..].parse().unwrap()).unwrap();
        let moved = String::from_utf8(relocate(location.as_bytes(), &site, "gpu", 3000)?).unwrap();
        Some(moved.replace(&own, "OWN").replace(&url.origin_of("gpu", 4000), "OTHER"))
    }

    #[test]
    fn only_redirects_to_the_loopback_are_rewritten() {
        let cases = [
            ("http://localhost:3000/a?b#c", Some("OWN/a?b#c")),
            ("HTTP://LocalHost:3000", Some("OWN")),
            ("//127.0.0.1:3000?é", Some("OWN?é")),
            ("https://[::1]:3000/", Some("OWN/")),
            ("http://0.0.0.0:4000/x", Some("OTHER/x")),
            ("/login?next=http://localhost:3000/", None),
            ("http://localhost.example:3000/", None),
            ("http://localhost:3000@elsewhere.example/", None),
            ("http://127.0.0.10:3000/", None),
            ("app://localhost:3000/", None),
        ];
        for (location, expected) in cases {
            assert_eq!(relocated("https://*.preview.example", location).as_deref(), expected, "{location}");
        }
        assert_eq!(relocated("https://preview.example", "http://localhost:3000/a").as_deref(), Some("OWN/a"));
        assert_eq!(relocated("https://preview.example", "http://localhost:4000/a"), None);
    }
}
