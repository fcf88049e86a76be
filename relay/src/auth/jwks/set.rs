//! Reading a JSON Web Key Set (RFC 7517).

use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::Value;

use crate::auth::PublicKey;

/// A token without `kid` is tried against every key, so their number bounds what a stranger can make us compute.
const MAX_KEYS: usize = 100;

/// A key that checks signatures, with its `kid`.
pub struct NamedKey {
    pub id: Option<String>,
    pub key: PublicKey,
}

#[derive(Deserialize)]
struct Set {
    keys: Vec<Value>,
}

#[derive(Deserialize)]
struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    #[serde(rename = "use")]
    usage: Option<String>,
    key_ops: Option<Vec<String>>,
    crv: Option<String>,
    x: Option<String>,
    y: Option<String>,
    n: Option<String>,
    e: Option<String>,
}

/// The keys of the set that can check signatures. As the RFC asks, a key that is not understood is left out.
pub fn parse(text: &str, issuer: &str) -> Result<Vec<NamedKey>, String> {
    let set: Set = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        format!("it is not a key set ({error}); the URL is the `jwks_uri` in the provider's openid-configuration")
    })?;
    if set.keys.len() > MAX_KEYS {
        return Err(format!("it has more than {MAX_KEYS} keys"));
    }
    Ok(set.keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok()?.into_key(issuer)).collect())
}

impl Jwk {
    /// A symmetric key is never taken: in a public set, it would let anybody sign.
    fn into_key(self, issuer: &str) -> Option<NamedKey> {
        let verifies = self.usage.is_none_or(|usage| usage == "sig")
            && self.key_ops.is_none_or(|operations| operations.iter().any(|operation| operation == "verify"));
        let algorithms: &[_] = match (&*self.kty, self.crv.as_deref(), self.alg.as_deref()) {
            _ if !verifies => return None,
            ("OKP", Some("Ed25519"), None | Some("EdDSA" | "Ed25519")) => &[Algorithm::EdDSA],
            ("EC", Some("P-256"), None | Some("ES256")) => &[Algorithm::ES256],
            ("EC", Some("P-384"), None | Some("ES384")) => &[Algorithm::ES384],
            ("RSA", _, None | Some("RS256")) => &[Algorithm::RS256],
            ("RSA", _, Some("RS384")) => &[Algorithm::RS384],
            ("RSA", _, Some("RS512")) => &[Algorithm::RS512],
            ("RSA", _, Some("PS256")) => &[Algorithm::PS256],
            ("RSA", _, Some("PS384")) => &[Algorithm::PS384],
            ("RSA", _, Some("PS512")) => &[Algorithm::PS512],
            _ => return None,
        };
        let key = match &*self.kty {
            "OKP" => DecodingKey::from_ed_components(&self.x?),
            "EC" => DecodingKey::from_ec_components(&self.x?, &self.y?),
            _ => DecodingKey::from_rsa_components(&self.n?, &self.e?),
        };
        Some(NamedKey { id: self.kid, key: PublicKey { key: key.ok()?, algorithms, issuer: Some(issuer.into()) } })
    }
}
