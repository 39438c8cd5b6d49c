//! A backend to copy. From `examples/`: `cargo run --bin backend`.

use std::net::SocketAddr;

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use harmony_verifier::{Budget, Email, Keys, Limiter, Policy, Refusal, VerifyLayer, Visitor};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt::init();
    let setting = |name, default: &str| std::env::var(name).unwrap_or(default.into());

    let limiter = Limiter::new(Policy::from_file(setting("POLICY", "harmony/backend.toml"))?)?;
    let app = Router::new()
        .route("/auth/login", post(login))
        .with_state(limiter.budget("login-email")?)
        .layer(VerifyLayer::new(Keys::from_env()?, limiter));

    let listener = tokio::net::TcpListener::bind(setting("LISTEN", "127.0.0.1:8080")).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

#[derive(serde::Deserialize)]
struct Login {
    email: String,
}

async fn login(
    visitor: Visitor,
    State(emails): State<Budget>,
    form: Json<Login>,
) -> Result<StatusCode, Refusal> {
    emails.charge(Email(&form.email)).await?;
    // Check the password here. This example has no users, so every attempt fails.
    println!("failed login by {visitor:?}");
    Ok(StatusCode::UNAUTHORIZED)
}
