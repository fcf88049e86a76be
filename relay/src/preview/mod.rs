//! Previews: a browser's way to a web app that listens on a host's loopback. `docs/previews.md` is the manual.
//!
//! `address` says which host names are previews'. A session makes a signed `link`, and the page that the link opens
//! trades it for one of the `cookies`. `gate` checks each request, and `proxy` forwards it with the changes in
//! `headers`. It takes a connection to the app from the target's `upstream`, and passes the response's `body` on.
//! Each connection is a `stream` with its own `window`, in the target's one `tunnel`. A request that cannot be served
//! gets one of the `pages`.

mod address;
mod body;
mod cookies;
mod gate;
mod headers;
mod link;
mod pages;
mod proxy;
mod stream;
mod tunnel;
mod upstream;
mod window;

use bytes::Bytes;
use http_body_util::{Either, Full};

pub use self::address::{PreviewUrl, Site};
use self::body::AppBody;
pub use self::gate::answer;
pub use self::link::link_maker;
pub use self::upstream::Upstreams;

/// One of the relay's own pages, or the app's response as it streams.
pub type Body = Either<Full<Bytes>, AppBody>;
type Response = hyper::Response<Body>;
