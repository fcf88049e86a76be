//! The relay's own pages at a preview's origin: the one that opens a link, and one for each [`Problem`].
//!
//! Whoever has a link may know nothing else of the host, so no page quotes a request, a target's name or ssh's output.

use data_encoding::BASE64;
use http_body_util::Either;
use hyper::StatusCode;
use hyper::header::{self, HeaderValue};
use ring::digest::{SHA256, digest};

use super::Response;

/// The only path that the app does not get.
pub const OPEN_PATH: &str = "/.pi-env/open";
const OPEN_SCRIPT: &str = include_str!("open.js");
const STYLE: &str = ":root{color-scheme:light dark}body{font:16px/1.5 system-ui,sans-serif;max-width:32em;\
    margin:15vh auto 0;padding:0 24px}h1{font-size:20px}";
/// Names the problem for programs, and tells the relay's pages from the app's.
const PROBLEM_HEADER: &str = "pi-env-preview-error";
const RETRY_SECONDS: &str = "2";

/// Why a request for a preview does not get the app's response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    NoLink,
    /// The same in a frame, where the likely cause is the browser's cookie policy.
    NoLinkInFrame,
    BadLink,
    OtherPreview,
    Expired,
    Revoked,
    TargetGone,
    CrossOrigin,
    ServiceWorker,
    MethodNotAllowed,
    NotListening(u16),
    /// The app took the connection, and closed it or answered with something other than HTTP.
    BadResponse(u16),
    /// With the code of the diagnosis, whose text is in the relay's log.
    HostDown(&'static str),
    /// The host could not start the tool that connects to the port.
    HostFailed,
    OldDaemon,
    Busy,
    StateUnusable,
    RelayStopping,
}

impl Problem {
    /// The status, the stable code and the page's title.
    fn summary(self) -> (StatusCode, &'static str, &'static str) {
        use StatusCode as Status;
        match self {
            Self::NoLink | Self::NoLinkInFrame => (Status::UNAUTHORIZED, "no_link", "This preview needs a link"),
            Self::BadLink => (Status::UNAUTHORIZED, "bad_link", "This link is not valid"),
            Self::OtherPreview => (Status::UNAUTHORIZED, "bad_link", "This link is for another preview"),
            Self::Expired => (Status::UNAUTHORIZED, "expired", "This link has expired"),
            Self::Revoked => (Status::UNAUTHORIZED, "revoked", "This link was revoked"),
            Self::TargetGone => (Status::GONE, "unknown_target", "This preview has ended"),
            Self::CrossOrigin => (Status::FORBIDDEN, "origin_refused", "Another site cannot use this preview"),
            Self::ServiceWorker => (Status::FORBIDDEN, "service_worker", "Previews have no service workers"),
            Self::MethodNotAllowed => (Status::METHOD_NOT_ALLOWED, "bad_method", "This method is not allowed"),
            Self::NotListening(_) => (Status::BAD_GATEWAY, "not_listening", "The app is not running"),
            Self::BadResponse(_) => (Status::BAD_GATEWAY, "bad_response", "The app did not answer"),
            Self::HostDown(_) => (Status::BAD_GATEWAY, "host_down", "The host cannot be reached"),
            Self::HostFailed => (Status::BAD_GATEWAY, "host_failed", "The host cannot connect to the app"),
            Self::OldDaemon => (Status::NOT_IMPLEMENTED, "not_supported", "This host has no previews"),
            Self::Busy => (Status::SERVICE_UNAVAILABLE, "busy", "Too many requests at once"),
            Self::StateUnusable => (Status::SERVICE_UNAVAILABLE, "state_unusable", "The relay cannot check links"),
            Self::RelayStopping => (Status::SERVICE_UNAVAILABLE, "draining", "The relay is shutting down"),
        }
    }

    pub fn code(self) -> &'static str {
        self.summary().1
    }

    /// The cause, and what to do about it.
    pub fn cause(self) -> String {
        match self {
            Self::NoLink => "Open the preview link that you were given, and allow cookies for this site.".into(),
            Self::NoLinkInFrame => "This browser keeps no cookies for a frame. Open the preview in a tab.".into(),
            Self::BadLink => "It is incomplete or altered, or the relay has a new key. Get a new link.".into(),
            Self::OtherPreview => "Each port has its own link. Get one for this port.".into(),
            Self::Expired => "Get a new link from where this one came from.".into(),
            Self::Revoked => "Whoever made it no longer has access. Get a new link.".into(),
            Self::TargetGone => "The relay no longer serves the host that this link is for.".into(),
            Self::CrossOrigin => "Only the preview's own pages can send it requests.".into(),
            Self::ServiceWorker => "A service worker could read the secret of the next link that is opened.".into(),
            Self::MethodNotAllowed => "A preview carries ordinary requests and WebSockets.".into(),
            Self::NotListening(port) => {
                format!("Nothing listens on port {port} of the host's loopback. Start the app, and it will show here.")
            }
            Self::BadResponse(port) => format!(
                "Port {port} took the connection, but closed it or sent no valid HTTP response. Look at the app's \
                 output. It must serve plain HTTP, with at most 100 headers and 128 KiB of them."
            ),
            Self::HostDown(code) => {
                format!("The host is down, or the relay cannot log in to it ({code}). The relay's log has the cause.")
            }
            Self::HostFailed => "It may be out of processes or open files. The relay's log has the cause.".into(),
            Self::OldDaemon => "Its daemon has no port tools. Remove the target's `daemon` setting.".into(),
            Self::Busy => "Try again, or raise `limits.preview_requests` in the relay's config.".into(),
            Self::StateUnusable => "The relay cannot read its `state_dir`. Its log has the cause.".into(),
            Self::RelayStopping => "Try again in a moment.".into(),
        }
    }

    /// With `may_reload`, a page whose problem passes by itself loads again until it has.
    pub fn page(self, may_reload: bool) -> Response {
        let (status, code, title) = self.summary();
        let mut response = page(title, &self.cause(), None);
        *response.status_mut() = status;
        response.headers_mut().insert(PROBLEM_HEADER, HeaderValue::from_static(code));
        if may_reload && matches!(self, Self::NotListening(_) | Self::RelayStopping) {
            response.headers_mut().insert(header::REFRESH, HeaderValue::from_static(RETRY_SECONDS));
        }
        response
    }
}

/// The page that a link leads to. Its script posts the link's fragment back, and goes on to the app.
pub fn open_page() -> Response {
    page("Opening the preview", "<noscript>This needs JavaScript.</noscript>", Some(OPEN_SCRIPT))
}

fn page(title: &str, text: &str, script: Option<&str>) -> Response {
    let mut html = format!(
        "<!doctype html><html lang=en><meta name=viewport content=\"width=device-width\"><title>{title}</title>\
         <link rel=icon href=\"data:,\"><style>{STYLE}</style><main><h1>{title}</h1><p>{text}</p></main>\n"
    );
    let mut policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:".to_owned();
    if let Some(script) = script {
        html += &format!("<script>{script}</script>\n");
        let hash = BASE64.encode(digest(&SHA256, script.as_bytes()).as_ref());
        policy += &format!("; script-src 'sha256-{hash}'; connect-src 'self'");
    }
    let mut response = Response::new(Either::Left(html.into()));
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, &policy),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let headers = headers.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::from_str(value).ok()?)));
    response.headers_mut().extend(headers);
    response
}
