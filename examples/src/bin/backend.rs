//! A backend to copy. From `examples/`: `cargo run --bin backend`.

use std::net::SocketAddr;

use axum::response::{IntoResponse, Response};
use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use harmony_verifier::{
    Keys, Limiter, LoginBudget, LoginRequest, Policy, Refusal, VerifyLayer, Visitor,
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt::init();
    let setting = |name, default: &str| std::env::var(name).unwrap_or(default.into());

    let limiter = Limiter::new(Policy::from_file(setting("POLICY", "harmony/backend.toml"))?)?;
    let keys = Keys::from_env()?;
    let app = Router::new()
        .route("/auth/login", post(login))
        .with_state(LoginBudget::new(limiter.budget("login-email")?, keys.clone()))
        .layer(VerifyLayer::new(keys, limiter));

    let listener = tokio::net::TcpListener::bind(setting("LISTEN", "127.0.0.1:8080")).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

#[derive(serde::Deserialize)]
struct Login {
    email: String,
    #[serde(default)]
    password: String,
}

async fn login(
    visitor: Visitor,
    request: LoginRequest,
    State(logins): State<LoginBudget>,
    form: Json<Login>,
) -> Result<Response, Refusal> {
    let attempt = logins.charge(&form.email, request).await?;
    // Check the password here. This example has one user.
    if (&*form.email, &*form.password) != ("ada@example.org", "correct horse") {
        println!("failed login by {visitor:?}");
        return Ok(StatusCode::UNAUTHORIZED.into_response());
    }
    // The cookie makes this browser a known device, which strangers cannot lock out.
    Ok((attempt.succeeded().await, "welcome").into_response())
}
