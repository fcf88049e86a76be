//! Operations on paths that move no content.

use pi_env_link::Millis;
use pi_env_protocol::reply::Located;
use pi_env_protocol::request::{Request, Write};
use pi_env_protocol::{Footprint, code as wire_code};

use super::{FileInfo, Place, exact};
use crate::exchange::parse;
use crate::hex::fill_with_hex;
use crate::path::{Text, text, wire};
use crate::{Call, Failure, Outcome};

/// Node does not look for an abort once it has begun a lookup, but here the host may be stuck.
const LOOKUP_PATIENCE_MS: Millis = 200.0;

/// An operation that is one request and gives nothing.
pub enum Change {
    /// `createDir`.
    #[expect(missing_docs, reason = "as in Pi Durable")]
    CreateDir { recursive: bool },
    /// `remove`.
    #[expect(missing_docs, reason = "as in Pi Durable")]
    Remove { recursive: bool, force: bool },
    /// `truncateFile`, to this size.
    Truncate(f64),
    /// `flushFile`.
    Flush,
    /// `renameFile`, to this path.
    Rename(Text),
}

/// `absolutePath`.
pub async fn absolute_path(call: &Call, place: &Place) -> Outcome<Text> {
    call.resolve(place).await
}

/// `joinPath`.
pub async fn join_path(call: &Call, parts: &[Text]) -> Outcome<Text> {
    Ok(call.remote().await?.paths.join(&parts.iter().map(Vec::as_slice).collect::<Vec<_>>()))
}

/// `fileInfo`.
pub async fn file_info(call: &Call, place: &Place) -> Outcome<FileInfo> {
    let path = call.resolve(place).await?;
    call.set_patience(LOOKUP_PATIENCE_MS);
    let reply = call.request(Request::Lstat { path: wire(&path) }).await?;
    call.describe(&path, parse(&reply)?)
}

/// `exists`.
pub async fn exists(call: &Call, place: &Place) -> Outcome<bool> {
    match file_info(call, place).await {
        Err(failure) if failure.code == wire_code::ENOENT => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

/// `canonicalPath`.
pub async fn canonical_path(call: &Call, place: &Place) -> Outcome<Text> {
    let path = wire(&call.resolve(place).await?);
    call.set_patience(LOOKUP_PATIENCE_MS);
    locate(call, Request::Realpath { path }).await
}

/// Carries out a [`Change`].
pub async fn change(call: &Call, place: &Place, change: Change) -> Outcome<()> {
    let resolved = call.resolve(place).await?;
    let path = wire(&resolved);
    let checks_again = matches!(change, Change::Truncate(_) | Change::Flush);
    let request = match change {
        Change::CreateDir { recursive } => Request::Mkdir { path, recursive },
        Change::Remove { recursive, force } => Request::Rm { path, recursive, force },
        Change::Flush => Request::Fsync { path },
        Change::Truncate(size) => {
            call.check_abort()?;
            let size =
                exact(size).ok_or_else(|| Failure::invalid("the size must be a whole number from 0 to 2^53 - 1"))?;
            Request::Truncate { path, size }
        }
        Change::Rename(to) => {
            // Node's abort names the destination, and its other failures the source.
            let to = wire(&call.resolve(&Place { cwd: place.cwd.clone(), path: to }).await?);
            call.check_abort()?;
            call.set_subject(&resolved);
            Request::Rename { path, to }
        }
    };
    call.announce_change(Footprint::of(&request).unwrap_or_default()).await?;
    call.request(request).await?;
    if checks_again { call.check_abort() } else { Ok(()) }
}

/// `createTempDir`.
pub async fn create_temp_dir(call: &Call, prefix: Option<Text>) -> Outcome<Text> {
    let remote = call.remote().await?;
    let path = remote.paths.join(&[&text(&remote.hello.tmpdir), &prefix.unwrap_or_else(|| text("tmp-"))]);
    locate(call, Request::Mkdtemp { path: wire(&path) }).await
}

/// `createTempFile`.
pub async fn create_temp_file(call: &Call, prefix: &[u16], suffix: &[u16]) -> Outcome<Text> {
    let folder = create_temp_dir(call, None).await?;
    let name = [prefix, &text(&uuid(call.state().host.random())), suffix].concat();
    let path = call.remote().await?.paths.join(&[&folder, &name]);
    call.set_subject(&path);
    call.request(Request::Write(Write { path: wire(&path), ..Write::default() })).await?;
    Ok(path)
}

async fn locate(call: &Call, request: Request) -> Outcome<Text> {
    Ok(text(&parse::<Located>(&call.request(request).await?)?.path))
}

/// Version 4.
fn uuid(bits: u128) -> String {
    fill_with_hex("xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx", bits)
}
