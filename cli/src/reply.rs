//! Answers in JSON.

use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};
use serde_json::json;

pub(crate) fn json(body: String) -> Response<String> {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
    response
}

/// In the shape of a refusal.
pub(crate) fn error(status: StatusCode, code: &str, message: &str) -> Response<String> {
    let mut response = json(json!({ "code": code, "message": message }).to_string());
    *response.status_mut() = status;
    response
}
