//! The keys that sign tokens: the relay's own secret, the one before it, and backends' public keys.
//!
//! A key's type fixes its algorithm, so a token's header cannot choose another.

use std::io;
use std::path::Path;

use data_encoding::HEXLOWER;
use jsonwebtoken::{Algorithm, DecodingKey};
use ring::rand::{SecureRandom, SystemRandom};
use tokio_rustls::rustls::pki_types::SubjectPublicKeyInfoDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::config::read_pem;
use crate::state::StateDir;

const CURRENT: &str = "signing.key";
const PREVIOUS: &str = "previous.key";
const MIN_SECRET_BYTES: usize = 32;
/// In DER, between P-384 and RSA of 2048 bits lie P-521 and shorter RSA keys, with which ring verifies nothing.
const UNUSABLE_KEY_BYTES: std::ops::Range<usize> = 121..290;

/// A key that checks signatures.
#[derive(Clone)]
pub struct PublicKey {
    pub(super) key: DecodingKey,
    pub(super) algorithms: &'static [Algorithm],
    /// For a key of an identity provider, the `iss` that its tokens must have.
    pub(super) issuer: Option<String>,
}

impl PublicKey {
    pub fn load(path: &Path) -> Result<Self, String> {
        let pem = read_pem(path)?;
        let key = |key, algorithms| Self { key, algorithms, issuer: None };
        let bytes = pem.as_bytes();
        if SubjectPublicKeyInfoDer::from_pem_slice(bytes).is_ok_and(|der| UNUSABLE_KEY_BYTES.contains(&der.len())) {
            return Err(format!("{path:?} is of a size that cannot be used; take P-256, P-384, or RSA of 2048 bits"));
        }
        DecodingKey::from_ed_pem(bytes)
            .map(|found| key(found, &[Algorithm::EdDSA]))
            // Only the one that fits the key's curve can verify.
            .or_else(|_| DecodingKey::from_ec_pem(bytes).map(|found| key(found, &[Algorithm::ES256, Algorithm::ES384])))
            .or_else(|_| DecodingKey::from_rsa_pem(bytes).map(|found| key(found, &[Algorithm::RS256])))
            .ok()
            .filter(|_| pem.contains("PUBLIC KEY-----"))
            .ok_or_else(|| {
                format!("{path:?} is no Ed25519, EC or RSA public key in PEM; make one with `openssl pkey -pubout`")
            })
    }

    pub(super) fn from_secret(secret: &str) -> Self {
        Self { key: DecodingKey::from_secret(secret.as_bytes()), algorithms: &[Algorithm::HS256], issuer: None }
    }
}

/// Text, so that a backend can take it from an environment variable as it is.
pub fn new_secret() -> String {
    let mut bytes = [0; MIN_SECRET_BYTES];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    HEXLOWER.encode(&bytes)
}

pub fn current_or_new(state: &StateDir) -> io::Result<String> {
    strong(CURRENT, state.read_or_create(CURRENT, new_secret)?)
}

/// A missing key may mean that the whole folder is gone, and the revocations with it.
pub fn current(state: &StateDir) -> io::Result<String> {
    let missing = || io::Error::other(format!("{CURRENT} is missing; restore it, or restart the relay to start anew"));
    strong(CURRENT, state.read(CURRENT)?.ok_or_else(missing)?)
}

pub fn previous(state: &StateDir) -> io::Result<Option<String>> {
    state.read(PREVIOUS)?.map(|secret| strong(PREVIOUS, secret)).transpose()
}

/// In this order a reader of the current key and then the previous one never misses the key that was current.
pub fn rotate(state: &StateDir) -> io::Result<()> {
    state.replace(PREVIOUS, &current_or_new(state)?)?;
    state.replace(CURRENT, &new_secret())
}

pub fn retire(state: &StateDir) -> io::Result<()> {
    state.remove(PREVIOUS)
}

/// A file that was emptied by accident must not let everybody sign.
fn strong(name: &str, secret: String) -> io::Result<String> {
    if secret.len() < MIN_SECRET_BYTES {
        let cause =
            format!("{name} has fewer than {MIN_SECRET_BYTES} characters; restore it, or delete it and restart");
        return Err(io::Error::other(cause));
    }
    Ok(secret)
}
