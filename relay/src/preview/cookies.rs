//! The cookies that hold a link's secret, and the changes that the app's own cookies need.
//!
//! A frame inside another site keeps only cookies that are `Secure; SameSite=None; Partitioned`, while a tab on plain
//! HTTP may refuse just those. So the relay sets one cookie of each kind, and the browser keeps what it can. A request
//! that brings only the partitioned one comes from such a frame.

use hyper::header::{COOKIE, Entry, HeaderMap, HeaderValue, SET_COOKIE};

use super::Site;

const NAME: &str = "pi-env-preview";
const PARTITIONED_SUFFIX: &str = "-partitioned";
/// With this prefix, no other host name can set a cookie of the same name. It needs HTTPS.
const HOST_PREFIX: &str = "__Host-";
const FRAME_ATTRIBUTES: &str = "; Secure; SameSite=None; Partitioned";
/// A browser sends two. More come only from a neighbouring site that has set cookies for the whole domain.
const MAX_SECRETS: usize = 8;

/// A secret that a request has brought.
pub struct Credential {
    pub secret: String,
    pub is_partitioned: bool,
}

/// Adds the cookies for `secret` to a response. They have no expiry of their own, so that the relay sees an expired
/// link and can say so.
pub fn store(headers: &mut HeaderMap, site: &Site, secret: &str) {
    let name = name_at(site);
    let secure = if site.is_https() { "; Secure" } else { "" };
    let cookies = [
        format!("{name}={secret}; Path=/; HttpOnly; SameSite=Lax{secure}"),
        format!("{name}{PARTITIONED_SUFFIX}={secret}; Path=/; HttpOnly{FRAME_ATTRIBUTES}"),
    ];
    headers.extend(cookies.into_iter().filter_map(|cookie| Some((SET_COOKIE, HeaderValue::try_from(cookie).ok()?))));
}

/// Removes the relay's cookies from a request and gives their secrets, the unpartitioned ones first.
pub fn take(headers: &mut HeaderMap, site: &Site) -> Vec<Credential> {
    let own_name = name_at(site);
    let mut credentials = Vec::new();
    let mut others = Vec::new();
    for pair in headers.get_all(COOKIE).iter().flat_map(|line| parts(line.as_bytes())) {
        if !is_reserved(pair) {
            others.push(pair);
        } else if let Some((name, secret)) = str::from_utf8(pair).ok().and_then(|pair| pair.split_once('='))
            && let Some(suffix @ ("" | PARTITIONED_SUFFIX)) = name.strip_prefix(&own_name)
        {
            credentials.push(Credential { secret: secret.to_owned(), is_partitioned: !suffix.is_empty() });
        }
    }
    // HTTP/2 splits the header, and HTTP/1.1 wants it on one line.
    match HeaderValue::from_bytes(&others.join(&b"; "[..])) {
        Ok(line) if !line.is_empty() => _ = headers.insert(COOKIE, line),
        _ => _ = headers.remove(COOKIE),
    }
    credentials.sort_by_key(|credential| credential.is_partitioned);
    credentials.truncate(MAX_SECRETS);
    credentials
}

/// Makes the cookies of the app's response work at the preview's origin, and only there.
pub fn adapt(headers: &mut HeaderMap, in_cross_site_frame: bool) {
    let Entry::Occupied(entry) = headers.entry(SET_COOKIE) else { return };
    let cookies: Vec<_> = entry.remove_entry_mult().1.collect();
    let adapted = cookies.iter().filter_map(|cookie| adapt_one(cookie.as_bytes(), in_cross_site_frame));
    headers.extend(adapted.map(|cookie| (SET_COOKIE, cookie)));
}

fn adapt_one(cookie: &[u8], in_cross_site_frame: bool) -> Option<HeaderValue> {
    let mut parts = parts(cookie);
    let pair = parts.next().filter(|pair| !is_reserved(pair))?;
    // A browser would refuse `Domain=localhost` here, and a wider domain would reach other previews.
    let dropped: &[&str] =
        if in_cross_site_frame { &["domain", "secure", "samesite", "partitioned"] } else { &["domain"] };
    let is_kept = |attribute: &&[u8]| {
        let name = attribute.split(|byte| *byte == b'=').next().unwrap_or_default().trim_ascii();
        !dropped.iter().any(|dropped| name.eq_ignore_ascii_case(dropped.as_bytes()))
    };
    let mut adapted = std::iter::once(pair).chain(parts.filter(is_kept)).collect::<Vec<_>>().join(&b"; "[..]);
    if in_cross_site_frame {
        adapted.extend_from_slice(FRAME_ATTRIBUTES.as_bytes());
    }
    HeaderValue::from_bytes(&adapted).ok()
}

fn name_at(site: &Site) -> String {
    format!("{}{NAME}", if site.is_https() { HOST_PREFIX } else { "" })
}

/// Whether `pair` has one of the relay's names, in any of their forms.
fn is_reserved(pair: &[u8]) -> bool {
    let name = pair.split(|byte| *byte == b'=').next().unwrap_or_default().trim_ascii();
    let name = name.strip_prefix(HOST_PREFIX.as_bytes()).unwrap_or(name);
    name.strip_suffix(PARTITIONED_SUFFIX.as_bytes()).unwrap_or(name) == NAME.as_bytes()
}

/// Bytes rather than text, because an app's cookie may be in any encoding.
fn parts(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| *byte == b';').map(<[u8]>::trim_ascii).filter(|part| !part.is_empty())
}
