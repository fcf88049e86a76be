//! The IDE's files.

use std::path::Path;

use http_body_util::Either;
use hyper::body::Incoming;
use hyper::{Request, StatusCode, header};
use tower_http::services::ServeDir;

use super::routes::{Response, not_found, with};

/// Serves the built IDE from its folder.
#[derive(Clone)]
pub struct Ide(ServeDir);

impl Ide {
    pub const MISSING: &str = "this relay has no IDE; run `npm run build` in its checkout, or put the folder `ide` of a \
                               release archive beside the binary";

    /// Looks beside the binary, then in the checkout around it, then in the one that it was built from. That last
    /// path may since have become a stranger's, so it counts only if it has the binary's owner.
    pub fn find() -> Option<Self> {
        let binary = std::env::current_exe().and_then(std::fs::canonicalize).ok()?;
        let checkout = binary.ancestors().nth(3).filter(|root| root.join("relay/Cargo.toml").is_file());
        let checkout =
            checkout.or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).parent().filter(|root| is_ours(root, &binary)));
        let folders = [Some(binary.with_file_name("ide")), checkout.map(|root| root.join("www/dist"))];
        let folder = folders.into_iter().flatten().find(|folder| folder.join("index.html").is_file())?;
        Some(Self(
            ServeDir::new(folder).append_index_html_on_directories(false).precompressed_br().precompressed_gzip(),
        ))
    }

    /// `path` is the request's, without the relay's prefix.
    pub async fn answer(&self, path: &str, mut request: Request<Incoming>) -> Response {
        let Ok(uri) = if path == "/" { "/index.html" } else { path }.parse() else { return not_found() };
        *request.uri_mut() = uri;
        match self.0.clone().try_call(request).await {
            Ok(response) if response.status() != StatusCode::NOT_FOUND => {
                // The names of assets hold their hash.
                let caching =
                    if path.starts_with("/assets/") { "public, max-age=31536000, immutable" } else { "no-cache" };
                with(with(response.map(Either::Right), header::CACHE_CONTROL, caching), header::VARY, "accept-encoding")
            }
            _ => not_found(),
        }
    }
}

fn is_ours(folder: &Path, binary: &Path) -> bool {
    let owner = |path: &Path| path.metadata().map(|about| std::os::unix::fs::MetadataExt::uid(&about)).ok();
    owner(folder).is_some_and(|user| owner(binary) == Some(user))
}
