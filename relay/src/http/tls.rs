//! TLS from certificate files.

use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::Acceptor;
use tokio_rustls::server::TlsStream;
use tokio_rustls::{LazyConfigAcceptor, TlsAcceptor};

use crate::config::read_pem;

const HTTP2: &[u8] = b"h2";

/// An error is the key of `[tls]` that is at fault, and the cause.
pub fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor, (&'static str, String)> {
    let read = |setting, path| read_pem(path).map(String::into_bytes).map_err(|cause| (setting, cause));
    let chain = CertificateDer::pem_slice_iter(&read("certificate", certificate)?).collect::<Result<Vec<_>, _>>();
    let Some(chain) = chain.ok().filter(|chain| !chain.is_empty()) else {
        return Err((
            "certificate",
            format!("{certificate:?} holds no certificate; it must be the full chain, in PEM"),
        ));
    };
    let private = PrivateKeyDer::from_pem_slice(&read("key", key)?)
        .map_err(|_| ("key", format!("{key:?} holds no private key; it must be PEM, without a passphrase")))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc takes minutes to build")]
    let mut config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("ring has ciphers for TLS 1.2 and 1.3")
        .with_no_client_auth()
        .with_single_cert(chain, private)
        .map_err(|error| {
            ("key", format!("{key:?} does not work with {certificate:?} ({error}); they must be a pair"))
        })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

/// Offers HTTP/2 under the names of previews. A dev server's page has hundreds of modules, and over HTTP/1.1 a browser
/// asks for only six at a time. The relay's own routes have nothing to gain from it.
pub async fn accept(
    acceptor: &TlsAcceptor,
    stream: TcpStream,
    is_preview: impl Fn(&str) -> bool,
) -> std::io::Result<TlsStream<TcpStream>> {
    let handshake = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
    let mut config = acceptor.config().clone();
    if handshake.client_hello().server_name().is_some_and(is_preview) {
        Arc::make_mut(&mut config).alpn_protocols.insert(0, HTTP2.to_vec());
    }
    handshake.into_stream(config).await
}

/// Whether the client has taken that offer.
pub fn is_http2(stream: &TlsStream<TcpStream>) -> bool {
    stream.get_ref().1.alpn_protocol() == Some(HTTP2)
}
