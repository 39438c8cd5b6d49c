//! The demo's BFF and backend, on Harmony's own policies.

use std::error::Error;
use std::net::SocketAddr;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use harmony_signer::{AddressRule, AdmitLayer, Admitted, Backend};
use harmony_verifier::{
    Keys, Limiter, LoginBudget, LoginRequest, Policy, Refusal, VerifyLayer, Visitor,
};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

/// The response header in which the backend tells the demo whom it charged.
pub(super) const CHARGED: &str = "x-demo-charged";
pub(super) const PASSWORD: &str = "correct horse";

#[derive(Deserialize, Serialize)]
pub(super) struct Login {
    pub(super) email: String,
    pub(super) password: String,
}

pub(super) struct Servers {
    pub(super) bff: SocketAddr,
    pub(super) backend: SocketAddr,
}

impl Servers {
    /// The BFF signs calls to the `attested` routes.
    pub(super) async fn start(keys: &Keys, attested: &[&str]) -> Result<Self, Box<dyn Error>> {
        let limiter = Limiter::new(Policy::from_toml(include_str!("backend.toml"))?)?;
        let backend = Router::new()
            .route("/auth/login", post(check_password))
            .with_state(LoginBudget::new(limiter.budget("login-email")?, keys.clone()))
            .layer(VerifyLayer::new(keys.clone(), limiter));
        let backend = serve(backend).await?;

        // The demo's client stands in for the proxy.
        let proxy = AddressRule::header("cf-connecting-ip", ["loopback"]);
        let limiter = Limiter::new(Policy::from_toml(include_str!("bff.toml"))?.address(proxy))?;
        let bff = Router::new()
            .route("/login", post(forward))
            .with_state(Backend::new(&format!("http://{backend}"), keys.clone())?.attest(attested)?)
            .layer(AdmitLayer::new(limiter));
        Ok(Self { bff: serve(bff).await?, backend })
    }
}

async fn forward(visitor: Admitted, State(backend): State<Backend>, form: Json<Login>) -> Response {
    backend.post("/auth/login", &visitor).json(&*form).relay().await
}

async fn check_password(
    visitor: Visitor,
    request: LoginRequest,
    State(logins): State<LoginBudget>,
    form: Json<Login>,
) -> Result<Response, Refusal> {
    let attempt = logins.charge(&form.email, request).await?;
    let charged = match visitor {
        Visitor::Attested { address } => format!("{address}, attested"),
        Visitor::Direct { address, reason } => format!("{address}, direct: {}", reason.code()),
    };
    Ok(match form.password == PASSWORD {
        true => (attempt.succeeded().await, [(CHARGED, charged)], ()).into_response(),
        false => (StatusCode::UNAUTHORIZED, [(CHARGED, charged)]).into_response(),
    })
}

async fn serve(app: Router) -> std::io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(address)
}
