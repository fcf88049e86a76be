//! What an operation gives back when it succeeds.

use serde::Serialize;

/// The content of a result frame. Any wire type converts into one without a payload.
pub struct Reply {
    pub json: Vec<u8>,
    pub payload: Vec<u8>,
}

impl Reply {
    pub fn with_payload(result: &impl Serialize, payload: Vec<u8>) -> Self {
        Self { json: to_json(result), payload }
    }
}

impl<T: Serialize> From<T> for Reply {
    fn from(result: T) -> Self {
        Self::with_payload(&result, Vec::new())
    }
}

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("wire types have string keys")
}
