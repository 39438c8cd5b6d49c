//! Extractors and responses for axum.

use std::net::SocketAddr;

use axum::extract::FromRequestParts;
use axum::extract::connect_info::{ConnectInfo, MockConnectInfo};
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{Extensions, StatusCode};

use crate::respond::{Provisional, Responder};
use crate::{Admitted, Refusal};

pub(crate) fn connect_info(extensions: &Extensions) -> Option<SocketAddr> {
    let real = extensions.get().map(|ConnectInfo(socket)| *socket);
    // The mock is an extension of its own, which only axum's extractor falls back to.
    real.or_else(|| extensions.get().map(|MockConnectInfo(socket)| *socket))
}

/// An extension that a layer should have set. Its absence is the program's fault, so the
/// answer is 500 with the `cure`.
pub fn extract<T: Clone + Send + Sync + 'static>(
    request: &Parts,
    cure: &'static str,
) -> Result<T, (StatusCode, &'static str)> {
    let found = request.extensions.get().cloned();
    found.ok_or((StatusCode::INTERNAL_SERVER_ERROR, cure))
}

impl<S: Sync> FromRequestParts<S> for Admitted {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        extract(
            request,
            "no budget admitted this request: add AdmitLayer after the routes, and list this \
             route in a budget of the policy",
        )
    }
}

/// In English. Under a layer, the layer then applies the visitor's language and the limiter's
/// settings.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = Responder::default().respond(&self, None).map(Into::into);
        response.extensions_mut().insert(self);
        response.extensions_mut().insert(Provisional);
        response
    }
}
