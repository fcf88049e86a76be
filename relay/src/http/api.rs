//! Bodies and answers of the routes that speak JSON. A failure is `{code, message}`, with the status that goes with its code.

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use pi_env_host::Code;
use serde_json::{Value, json};

use crate::config::Config;
use crate::refusal::{Refusal, code};

// The codes that only these routes have. `docs/enrolment.md` lists them.
pub const CONFLICT: &str = "conflict";
pub const INVALID_NAME: &str = "invalid_name";
pub const INVALID_REQUEST: &str = "invalid_request";

const MAX_BODY_BYTES: usize = 16 * 1024;

/// A response whose body is already in memory.
pub type Response = hyper::Response<Full<Bytes>>;

/// Why a request was not carried out.
pub struct Failure {
    status: StatusCode,
    refusal: Refusal,
    allowed_methods: Option<&'static str>,
}

impl Failure {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, refusal: Refusal::new(code, message), allowed_methods: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, INVALID_REQUEST, message)
    }

    pub fn method_not_allowed(allowed: &'static str) -> Self {
        let failure = Self::new(StatusCode::METHOD_NOT_ALLOWED, INVALID_REQUEST, format!("this route takes {allowed}"));
        Self { allowed_methods: Some(allowed), ..failure }
    }

    pub fn into_response(self) -> Response {
        let mut response = json(self.status, &json!({ "code": self.refusal.code, "message": self.refusal.message }));
        if let Some(methods) = self.allowed_methods {
            response.headers_mut().insert(ALLOW, HeaderValue::from_static(methods));
        }
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.code {
            code::UNAUTHORIZED | code::EXPIRED | code::REVOKED | code::VERSION_MISMATCH => StatusCode::UNAUTHORIZED,
            code::FORBIDDEN => StatusCode::FORBIDDEN,
            code::UNKNOWN_TARGET => StatusCode::NOT_FOUND,
            code::TOO_MANY_ATTEMPTS => StatusCode::TOO_MANY_REQUESTS,
            code::BUSY | code::LOST => StatusCode::SERVICE_UNAVAILABLE,
            other if other == Code::AddressRefused.as_str() => StatusCode::FORBIDDEN,
            other if other == Code::HostUnreachable.as_str() => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, refusal, allowed_methods: None }
    }
}

pub fn json(status: StatusCode, body: &Value) -> Response {
    let mut response = empty(status);
    *response.body_mut() = format!("{body}\n").into();
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub async fn read_body(config: &Config, body: Incoming) -> Result<Vec<u8>, Failure> {
    match tokio::time::timeout(config.limits.opening_time, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes().into()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            let message = format!("the body is larger than {MAX_BODY_BYTES} bytes");
            Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, code::TOO_LARGE, message))
        }
        Ok(Err(error)) => Err(Failure::bad_request(format!("the body cannot be read ({error})"))),
        Err(_) => {
            let message = "the body did not arrive within the relay's `limits.opening_time`";
            Err(Failure::new(StatusCode::REQUEST_TIMEOUT, INVALID_REQUEST, message))
        }
    }
}
