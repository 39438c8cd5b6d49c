//! The tower service behind both the BFF's layer and the backend's.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use http::header::ACCEPT_LANGUAGE;
use http::request::Parts;
use http::{HeaderValue, Request, Response};
use pin_project_lite::pin_project;
use smallvec::SmallVec;
use tower_service::Service;

use crate::request::full_path;
use crate::store::at_once;
use crate::{Admitted, Bill, Limiter, PolicyError, Refusal};

/// What differs between the two sides: finding out who pays.
pub trait Gate: Clone + Send + Sync + 'static {
    /// The limiter that the bills come from.
    fn limiter(&self) -> &Limiter;

    /// Charges `bill` to the caller, and leaves what handlers need in the request. Must be
    /// ready at once unless the limiter has a store.
    fn pass(
        &self,
        request: &mut Parts,
        bill: Bill<'_>,
    ) -> impl Future<Output = Result<Option<Admitted>, Refusal>> + Send;
}

/// A gate, and which budgets it charges.
#[derive(Clone, Debug)]
pub struct Guard<G> {
    gate: G,
    /// `None` is those whose routes match.
    only: Option<u16>,
}

/// The budgets that outer layers have charged for this request.
#[derive(Clone, Default)]
struct Paid(SmallVec<[u64; 2]>);

impl<G: Gate> Guard<G> {
    /// Charges by route.
    pub fn new(gate: G) -> Self {
        Self { gate, only: None }
    }

    /// Charges one budget.
    pub fn for_budget(&self, name: &str) -> Result<Self, PolicyError> {
        let only = Some(self.gate.limiter().place_of(name)?);
        Ok(Self { gate: self.gate.clone(), only })
    }

    /// Puts the gate in front of `inner`.
    pub fn wrap<S>(&self, inner: S) -> Guarded<S, G> {
        Guarded { inner, guard: self.clone() }
    }

    async fn judge(&self, request: &mut Parts) -> Result<Option<Admitted>, Refusal> {
        let limiter = self.gate.limiter();
        let mut bill = limiter.empty_bill();
        match self.only {
            Some(budget) => bill.budgets.push(budget),
            None => bill = bill.and(request.method.as_str(), full_path(request)),
        }
        if !bill.is_empty() {
            let Paid(paid) = request.extensions.get_or_insert_default();
            bill.budgets.retain(|&mut place| {
                let budget = limiter.0.budgets[usize::from(place)].ledger.id;
                let unpaid = !paid.contains(&budget);
                paid.extend(unpaid.then_some(budget));
                unpaid
            });
        }
        self.gate.pass(request, bill).await
    }

    /// Answers a refused request, or hands an admitted one to `inner`.
    fn proceed<S, In, Out>(
        &self,
        inner: &mut S,
        request: Request<In>,
        verdict: Result<Option<Admitted>, Refusal>,
    ) -> Reply<S::Future, S::Response, S::Error>
    where
        S: Service<Request<In>, Response = Response<Out>>,
        Out: From<String>,
    {
        let limiter = self.gate.limiter();
        let accept_language = request.headers().get(ACCEPT_LANGUAGE);
        match verdict {
            Ok(admitted) => Reply::Passed {
                limiter: limiter.clone(),
                admitted,
                accept_language: accept_language.cloned(),
                future: inner.call(request),
            },
            Err(refusal) => {
                let mut response = limiter.respond(&refusal, accept_language).map(Out::from);
                response.extensions_mut().insert(refusal);
                Reply::Refused { response: Some(response) }
            }
        }
    }
}

/// A service behind a gate.
#[derive(Clone, Debug)]
pub struct Guarded<S, G> {
    inner: S,
    guard: Guard<G>,
}

impl<S, G, In, Out> Service<Request<In>> for Guarded<S, G>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send> + Clone + Send + 'static,
    G: Gate,
    In: Send + 'static,
    Out: From<String> + Send,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Reply<S::Future, S::Response, S::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (mut parts, body) = request.into_parts();
        if !self.guard.gate.limiter().is_shared() {
            let verdict = at_once(self.guard.judge(&mut parts));
            return self.guard.proceed(&mut self.inner, Request::from_parts(parts, body), verdict);
        }
        // The service that `poll_ready` readied is the one that must be called.
        let stand_in = self.clone();
        let Self { mut inner, guard } = mem::replace(self, stand_in);
        let future = Box::pin(async move {
            let verdict = guard.judge(&mut parts).await;
            guard.proceed(&mut inner, Request::from_parts(parts, body), verdict).await
        });
        Reply::AskingStore { future }
    }
}

pin_project! {
    /// The future of a [`Guarded`] service.
    #[project = Projected]
    pub enum Reply<F, R, E> {
        Refused {
            response: Option<R>,
        },
        Passed {
            #[pin]
            future: F,
            limiter: Limiter,
            admitted: Option<Admitted>,
            accept_language: Option<HeaderValue>,
        },
        AskingStore {
            future: Pin<Box<dyn Future<Output = Result<R, E>> + Send>>,
        },
    }
}

impl<F, Out, E> Future for Reply<F, Response<Out>, E>
where
    F: Future<Output = Result<Response<Out>, E>>,
    Out: From<String>,
{
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        match self.project() {
            Projected::Refused { response } => {
                Poll::Ready(Ok(response.take().expect("a future is not polled after it is ready")))
            }
            Projected::AskingStore { future } => future.as_mut().poll(context),
            Projected::Passed { future, limiter, admitted, accept_language } => {
                let mut response = ready!(future.poll(context))?;
                if !limiter.0.responder.restyle(&mut response, accept_language.as_ref())
                    && let Some(admitted) = admitted
                {
                    limiter.add_rate_limit_fields(admitted, response.headers_mut());
                }
                Poll::Ready(Ok(response))
            }
        }
    }
}

impl<F, R, E> fmt::Debug for Reply<F, R, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reply(..)")
    }
}
