//! The tower layer that admits requests.

mod service;

use http::request::Parts;
use tower_layer::Layer;

pub use service::{Gate, Guard, Guarded};

use crate::{Admitted, Bill, Limiter, PolicyError, Refusal};

/// Charges each request before its body is read. A refusal is answered here; an admitted
/// request goes on with an [`Admitted`] in its extensions; one that matches no budget just
/// goes on.
///
/// ```
/// use std::time::Duration;
/// use axum::{Router, routing::post};
/// use harmony_budget::{AdmitLayer, BudgetRule, Limiter, Policy};
///
/// let minute = Duration::from_secs(60);
/// let policy = Policy::new()
///     .budget("login", BudgetRule::new(8, minute).routes(["POST /login"]))
///     .budget("export", BudgetRule::new(2, minute));
/// let admit = AdmitLayer::new(Limiter::new(policy)?);
///
/// let app: Router = Router::new()
///     .route("/login", post(async || "welcome"))
///     .route("/export", post(async || "data").route_layer(admit.for_budget("export")?))
///     .layer(admit);
/// # Ok::<(), harmony_budget::PolicyError>(())
/// ```
#[derive(Clone, Debug)]
pub struct AdmitLayer(Guard<Limiter>);

impl AdmitLayer {
    /// Charges the budgets whose routes match.
    pub fn new(limiter: Limiter) -> Self {
        Self(Guard::new(limiter))
    }

    /// A layer that charges this one budget whatever the path, to attach to a single route.
    /// If an outer layer has already charged that budget, it is not charged again.
    pub fn for_budget(&self, name: &str) -> Result<Self, PolicyError> {
        self.0.for_budget(name).map(Self)
    }
}

impl<S> Layer<S> for AdmitLayer {
    type Service = Guarded<S, Limiter>;

    fn layer(&self, inner: S) -> Self::Service {
        self.0.wrap(inner)
    }
}

impl Gate for Limiter {
    fn limiter(&self) -> &Limiter {
        self
    }

    async fn pass(&self, request: &mut Parts, bill: Bill<'_>) -> Result<Option<Admitted>, Refusal> {
        let admitted = bill.charge_request(request).await?;
        if let Some(admitted) = &admitted {
            request.extensions.insert(admitted.clone());
        }
        Ok(admitted)
    }
}
