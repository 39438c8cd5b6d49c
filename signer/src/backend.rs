//! A client for the backend that follows every rule of the sending side.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use harmony_budget::Admitted;
use harmony_proof::{HEADER, Keys};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use reqwest::{Body, Client, ClientBuilder, RequestBuilder, Response, redirect, retry};

use crate::{Destination, DestinationError, Signer};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// The BFF's client for its one backend. Clones share connections.
///
/// It removes any proof that it is handed, signs only attested routes, signs at the moment of
/// sending, never follows a redirect or retries by itself, and ignores `HTTP_PROXY`.
#[derive(Clone, Debug)]
pub struct Backend {
    destination: Arc<Destination>,
    signer: Signer,
    client: Client,
    timeout: Duration,
}

impl Backend {
    /// The backend at `base`; see [`Destination::new`]. No route is attested yet.
    pub fn new(base: &str, keys: Keys) -> Result<Self, DestinationError> {
        Self::with(Destination::new(base)?, Signer::new(keys), Client::builder())
    }

    /// [`Backend::new`] from parts, as for a private certificate authority. The client's
    /// redirect, retry and proxy settings are overridden.
    pub fn with(
        destination: Destination,
        signer: Signer,
        client: ClientBuilder,
    ) -> Result<Self, DestinationError> {
        // A redirect would carry the proof to any host, and a retry would replay it.
        let mut client = client.redirect(redirect::Policy::none()).retry(retry::never()).no_proxy();
        if !destination.uses_tls() {
            // Otherwise the client fails to build on an image with no root certificates.
            client = client.tls_certs_only([]);
        }
        let client = client.build().map_err(|cause| DestinationError::Client(cause.into()))?;
        Ok(Self { destination: Arc::new(destination), signer, client, timeout: DEFAULT_TIMEOUT })
    }

    /// Adds routes whose calls carry a proof, such as `POST /auth/login`.
    pub fn attest(
        mut self,
        routes: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, DestinationError> {
        self.destination = Arc::new(self.destination.attest(routes)?);
        Ok(self)
    }

    /// The time allowed for a whole call, response body included. The default is 10 s.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// A `POST` on behalf of `visitor`.
    pub fn post<'a>(&'a self, path: &str, visitor: &'a Admitted) -> Call<'a> {
        self.request(Method::POST, path, visitor)
    }

    /// A `GET` on behalf of `visitor`.
    pub fn get<'a>(&'a self, path: &str, visitor: &'a Admitted) -> Call<'a> {
        self.request(Method::GET, path, visitor)
    }

    /// A call on behalf of `visitor`. `path` is relative to the base and may have a query.
    pub fn request<'a>(&'a self, method: Method, path: &str, visitor: &'a Admitted) -> Call<'a> {
        Call { visitor: Some(visitor), ..self.unattested(method, path) }
    }

    /// A call that never carries a proof, for a request that no budget admitted.
    pub fn unattested(&self, method: Method, path: &str) -> Call<'_> {
        let request = self.client.request(method, self.destination.url(path));
        Call { backend: self, visitor: None, request: request.timeout(self.timeout) }
    }
}

/// A call being prepared. It is signed when it is sent.
#[must_use]
pub struct Call<'a> {
    backend: &'a Backend,
    visitor: Option<&'a Admitted>,
    request: RequestBuilder,
}

impl Call<'_> {
    /// Adds a header. An invalid name or value fails the call when it is sent.
    pub fn header<N, V>(self, name: N, value: V) -> Self
    where
        HeaderName: TryFrom<N, Error: Into<http::Error>>,
        HeaderValue: TryFrom<V, Error: Into<http::Error>>,
    {
        self.map(|request| request.header(name, value))
    }

    /// Sets several headers.
    pub fn headers(self, headers: HeaderMap) -> Self {
        self.map(|request| request.headers(headers))
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Body>) -> Self {
        self.map(|request| request.body(body))
    }

    /// Sets a JSON body and its content type.
    pub fn json(self, value: &impl serde::Serialize) -> Self {
        self.map(|request| request.json(value))
    }

    /// A copy to retry with, which gets a proof of its own. `None` if the body is a stream.
    pub fn try_clone(&self) -> Option<Self> {
        Some(Self { request: self.request.try_clone()?, ..*self })
    }

    /// Signs and sends. Every status is a success here, a 429 or a redirect too.
    pub async fn send(self) -> Result<Response, SendError> {
        let Backend { destination, signer, client, .. } = self.backend;
        let mut request = self.request.build().map_err(SendError::new)?;
        request.headers_mut().remove(HEADER);
        // From the built request, because parsing the URL has resolved dots and added escapes.
        let (method, url) = (request.method().as_str(), request.url());
        if let Some(visitor) = self.visitor
            && destination.wants_proof(method, url)
            && let Some(proof) = signer.proof(visitor, method, url.path())
        {
            request.headers_mut().insert(HEADER, proof);
        }
        client.execute(request).await.map_err(SendError::new)
    }

    fn map(self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        Self { request: change(self.request), ..self }
    }
}

/// Not derived: the headers may hold a visitor's cookies, or a proof that they sent.
impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("to", &self.backend.destination).finish_non_exhaustive()
    }
}

/// The backend gave no response. As an axum response it is 504 after a time-out, else 502.
#[derive(Debug, thiserror::Error)]
#[error("the backend did not answer")]
pub struct SendError(#[source] reqwest::Error);

impl SendError {
    /// Whether the time ran out.
    pub fn is_timeout(&self) -> bool {
        self.0.is_timeout()
    }

    /// Whether no connection was made, so that the backend cannot have acted on the call.
    pub fn is_connect(&self) -> bool {
        self.0.is_connect()
    }

    /// The URL's query may hold an email or a token.
    fn new(cause: reqwest::Error) -> Self {
        Self(cause.without_url())
    }
}
