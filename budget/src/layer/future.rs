//! The future of a response that passes a layer.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::header::ACCEPT_LANGUAGE;
use http::request::Parts;
use http::{HeaderValue, Request, Response};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::body::ResponseBody;
use super::response;
use crate::admitted::{Admission, Admitted};
use crate::limiter::Limiter;

pin_project! {
    /// The future of an [`AdmitService`](crate::AdmitService).
    pub struct ResponseFuture<F, B, E, V> {
        #[pin]
        state: State<F, Response<ResponseBody<B>>, E, V>,
    }
}

pin_project! {
    #[project = Projected]
    enum State<F, R, E, V> {
        Admitted {
            #[pin]
            inner: F,
            limiter: Limiter,
            admitted: Option<Admitted>,
            visitor: Option<V>,
            accept_language: Option<HeaderValue>,
        },
        Refused {
            response: Option<R>,
        },
        AskingStore {
            rest: Pin<Box<dyn Future<Output = Result<R, E>> + Send>>,
        },
    }
}

impl<F, B, E, V: Clone + Send + Sync + 'static> ResponseFuture<F, B, E, V> {
    /// Answers a refused request, or hands an admitted one to `service`.
    #[inline]
    pub(super) fn proceed<In>(
        service: &mut impl Service<Request<In>, Future = F>,
        limiter: &Limiter,
        (mut head, admission): (Parts, Admission),
        body: In,
    ) -> Self {
        let visitor = head.extensions.get::<V>().cloned();
        let state = match admission {
            Ok(admitted) => {
                if let Some(mut so_far) = admitted.clone() {
                    if let Some(outer) = head.extensions.get() {
                        so_far.merge(outer);
                    }
                    head.extensions.insert(so_far);
                }
                let accept_language = head.headers.get(ACCEPT_LANGUAGE).cloned();
                let inner = service.call(Request::from_parts(head, body));
                State::Admitted {
                    inner,
                    limiter: limiter.clone(),
                    admitted,
                    visitor,
                    accept_language,
                }
            }
            Err(refusal) => {
                let response = response::refuse(limiter, refusal, visitor, &head.headers);
                State::Refused { response: Some(response) }
            }
        };
        Self { state }
    }

    pub(super) fn later(
        rest: impl Future<Output = Result<Response<ResponseBody<B>>, E>> + Send + 'static,
    ) -> Self {
        Self { state: State::AskingStore { rest: Box::pin(rest) } }
    }
}

impl<F, B, E, V> Future for ResponseFuture<F, B, E, V>
where
    F: Future<Output = Result<Response<B>, E>>,
    V: Clone + Send + Sync + 'static,
{
    type Output = Result<Response<ResponseBody<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().state.project() {
            Projected::Admitted { inner, limiter, admitted, visitor, accept_language } => {
                let response = ready!(inner.poll(context))?;
                let (admitted, accept_language) = (admitted.as_ref(), accept_language.as_ref());
                Poll::Ready(Ok(response::finish(
                    limiter,
                    response,
                    admitted,
                    visitor,
                    accept_language,
                )))
            }
            Projected::Refused { response } => {
                Poll::Ready(Ok(response.take().expect("a future is not polled after it is ready")))
            }
            Projected::AskingStore { rest } => rest.as_mut().poll(context),
        }
    }
}

impl<F, B, E, V> fmt::Debug for ResponseFuture<F, B, E, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ResponseFuture(..)")
    }
}
