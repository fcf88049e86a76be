//! The keys that sign tokens: the relay's own secret, the one before it, and backends' public keys.
//!
//! A key's type fixes its algorithm, so a token's header cannot choose another.

use std::io;
use std::path::Path;

use data_encoding::HEXLOWER;
use jsonwebtoken::{Algorithm, DecodingKey};
use ring::rand::{SecureRandom, SystemRandom};
use spki::der::{AnyRef, Decode};
use spki::{ObjectIdentifier, SubjectPublicKeyInfoRef};

use crate::config::read_pem;
use crate::state::StateDir;

const CURRENT: &str = "signing.key";
const PREVIOUS: &str = "previous.key";
const MIN_SECRET_BYTES: usize = 32;
/// In DER, between P-384 and RSA of 2048 bits lie P-521 and shorter RSA keys, with which ring verifies nothing.
const UNUSABLE_KEY_BYTES: std::ops::Range<usize> = 121..290;
/// The identifiers of the types of key, from RFC 8410 and RFC 3279.
const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
const EC: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");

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
        let not_a_key =
            || format!("{path:?} is no Ed25519, EC or RSA public key in PEM; make one with `openssl pkey -pubout`");
        let blocks = pem::parse_many(read_pem(path)?).map_err(|_| not_a_key())?;
        let block = blocks.iter().find(|block| block.tag().ends_with("PUBLIC KEY")).ok_or_else(not_a_key)?;
        let (kind, bytes) = if block.tag() == "RSA PUBLIC KEY" {
            // ring parses the key only when it checks a token, which is too late to report a damaged file.
            AnyRef::from_der(block.contents()).map_err(|_| not_a_key())?;
            (RSA, block.contents())
        } else {
            let info = SubjectPublicKeyInfoRef::try_from(block.contents()).map_err(|_| not_a_key())?;
            if UNUSABLE_KEY_BYTES.contains(&block.contents().len()) {
                return Err(format!(
                    "{path:?} is of a size that cannot be used; take P-256, P-384, or RSA of 2048 bits"
                ));
            }
            (info.algorithm.oid, info.subject_public_key.raw_bytes())
        };
        let (key, algorithms): (_, &[Algorithm]) = match kind {
            ED25519 => (DecodingKey::from_ed_der(bytes), &[Algorithm::EdDSA]),
            // Only the one that fits the key's curve can verify.
            EC => (DecodingKey::from_ec_der(bytes), &[Algorithm::ES256, Algorithm::ES384]),
            RSA => (DecodingKey::from_rsa_der(bytes), &[Algorithm::RS256]),
            _ => return Err(not_a_key()),
        };
        Ok(Self { key, algorithms, issuer: None })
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
