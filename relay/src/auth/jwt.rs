//! The checks that any JWT gets: its header, its signature, its period of validity, its audience and its issuer.
//!
//! The JWT library only verifies the signature. Its own decoder ignores `crit`, does not know the algorithm name
//! `Ed25519`, and has a single leeway for `exp` and `nbf`.

use data_encoding::BASE64URL_NOPAD;
use jsonwebtoken::Algorithm;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{PublicKey, unix_time};
use crate::refusal::{Refusal, code};

pub const EXPIRY_LEEWAY_SECONDS: f64 = 2.0;
/// How far an issuer's clock may be ahead of ours. A token from further in the future would outlive a revocation by as
/// much.
pub const ISSUE_LEEWAY_SECONDS: f64 = 30.0;

type Object = Map<String, Value>;

/// Gives the claims of a token that one of `keys` has signed for `audience`, and that is valid now. No message quotes
/// the token.
pub fn verify<'a>(token: &str, keys: impl Iterator<Item = &'a PublicKey>, audience: &str) -> Result<Object, Refusal> {
    let malformed = || unauthorized("is missing or is not a signed JWT; get one with `pi-env-relay token`");
    let (signed, signature) = token.rsplit_once('.').ok_or_else(malformed)?;
    let (header, claims) = signed.split_once('.').ok_or_else(malformed)?;
    let header: Object = decode(header).ok_or_else(malformed)?;
    let algorithm = algorithm_of(&header).ok_or_else(malformed)?;
    let signer = keys
        .filter(|key| key.algorithms.contains(&algorithm))
        .find(|key| jsonwebtoken::crypto::verify(signature, signed.as_bytes(), &key.key, algorithm).unwrap_or(false));
    let Some(signer) = signer else {
        return Err(unauthorized(
            "is not signed by a key of this relay; get one with `pi-env-relay token` and this relay's config",
        ));
    };
    // RFC 7515, section 4.1.11: a recipient must understand every extension in this list, and we know none.
    if header.contains_key("crit") {
        return Err(unauthorized("has the header `crit`, and the relay knows no extension; sign it without one"));
    }
    let claims = decode(claims).ok_or_else(malformed)?;
    check_period(&claims)?;
    check_audience(&claims, audience)?;
    if let Some(issuer) = signer.issuer.as_ref().filter(|issuer| claims.get("iss").is_none_or(|iss| iss != *issuer)) {
        return Err(unauthorized(&format!("is from another issuer; `iss` must be {issuer:?}")));
    }
    Ok(claims)
}

/// Who a token says has signed it, which proves nothing.
pub struct ClaimedSigner {
    pub key_id: Option<String>,
    pub issuer: Option<String>,
}

/// `None` for a token that no public key can verify.
pub fn claimed_signer(token: &str) -> Option<ClaimedSigner> {
    let mut parts = token.trim().split('.');
    let header: Object = decode(parts.next()?)?;
    algorithm_of(&header).filter(|algorithm| *algorithm != Algorithm::HS256)?;
    let claims: Object = decode(parts.next()?)?;
    let text = |object: &Object, name| Some(object.get(name)?.as_str()?.to_owned());
    Some(ClaimedSigner { key_id: text(&header, "kid"), issuer: text(&claims, "iss") })
}

/// The refusal of a token, given the rest of a sentence that begins with "the token".
pub fn unauthorized(predicate: &str) -> Refusal {
    Refusal::new(code::UNAUTHORIZED, format!("the token {predicate}"))
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&BASE64URL_NOPAD.decode(part.as_bytes()).ok()?).ok()
}

fn algorithm_of(header: &Object) -> Option<Algorithm> {
    match header.get("alg")?.as_str()? {
        // RFC 9864 names EdDSA on this curve, which is the only one that our keys can have.
        "Ed25519" => Some(Algorithm::EdDSA),
        name => name.parse().ok(),
    }
}

fn check_period(claims: &Object) -> Result<(), Refusal> {
    let now = unix_time().as_secs_f64();
    let time = |name| claims.get(name).and_then(Value::as_f64).ok_or_else(|| invalid_claim(name));
    if time("exp")? + EXPIRY_LEEWAY_SECONDS < now {
        return Err(Refusal::expired());
    }
    if claims.get("nbf").is_some_and(|nbf| !nbf.is_null()) && time("nbf")? > now + ISSUE_LEEWAY_SECONDS {
        return Err(unauthorized("is not valid yet; check `nbf` and both clocks"));
    }
    Ok(())
}

fn check_audience(claims: &Object, audience: &str) -> Result<(), Refusal> {
    let is_ours = match claims.get("aud") {
        Some(Value::String(name)) => name == audience,
        Some(Value::Array(names)) => names.iter().any(|name| name == audience),
        _ => return Err(invalid_claim("aud")),
    };
    if is_ours { Ok(()) } else { Err(unauthorized(&format!("is for another audience; `aud` must be {audience:?}"))) }
}

fn invalid_claim(name: &str) -> Refusal {
    unauthorized(&format!("needs a valid claim `{name}`"))
}
