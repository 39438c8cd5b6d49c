//! The budget API: what Rust and Node handlers do with a `Budget`, over HTTP.
//! `docs/openapi.yaml` describes it.

pub(crate) mod call;
mod failure;
mod statement;
mod token;

use std::sync::Arc;

use harmony_proof::{DeviceToken, Login};
use harmony_support::{only_line, seconds_up};
use harmony_verifier::{DeviceCookie, Keys, Limiter, LoginBudget, ReceiptSealer, Subject};
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use serde_json::json;

use self::call::{Charge, Device, Refund, Who, parse};
pub(crate) use self::failure::Failure;
pub(crate) use self::statement::{Action, Balance, Statement};
pub(crate) use self::token::Token;
use crate::reply;

const MAX_BODY_BYTES: usize = 16 * 1024;

pub(crate) struct Api {
    pub(crate) limiter: Limiter,
    pub(crate) token: Token,
    pub(crate) receipts: Arc<ReceiptSealer>,
    pub(crate) device_keys: Keys,
}

impl Api {
    /// Calls `received` once the peer no longer keeps us waiting.
    pub(crate) async fn answer(
        &self,
        request: Request<Incoming>,
        received: impl FnOnce(),
    ) -> Response<String> {
        let (head, body) = request.into_parts();
        let body = self.receive(&head, body).await;
        received();
        match async { self.act(head.uri.path(), &body?).await }.await {
            Ok(json) => reply::json(json),
            Err(failure) => failure.respond(&self.limiter, &head.headers),
        }
    }

    /// A stranger's body is not read, nor one that announces too many bytes.
    async fn receive(&self, head: &Parts, body: Incoming) -> Result<Bytes, Failure> {
        let authorization = only_line(head.headers.get_all(AUTHORIZATION));
        if !authorization.is_some_and(|line| self.token.is_in(line.as_bytes())) {
            return Err(Failure::Unauthorized);
        }
        if head.method != Method::POST {
            return Err(Failure::NotPost);
        }
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(Failure::TooLarge);
        }
        match Limited::new(body, MAX_BODY_BYTES).collect().await {
            Ok(body) => Ok(body.to_bytes()),
            Err(cause) if cause.is::<LengthLimitError>() => Err(Failure::TooLarge),
            Err(_) => Err("the body broke off".into()),
        }
    }

    async fn act(&self, path: &str, body: &[u8]) -> Result<String, Failure> {
        let action = match path {
            "/v1/charge" => return self.charge(parse(body)?).await,
            "/v1/refund" => return Ok(self.refund(parse(body)?).await),
            "/v1/device" => return self.device(parse(body)?),
            "/v1/peek" => Action::Peek,
            "/v1/reset" => Action::Reset,
            _ => return Err(Failure::NotFound),
        };
        Ok(json!(Box::pin(action.run(&self.limiter, &parse(body)?)).await?).to_string())
    }

    async fn charge(&self, call: Charge) -> Result<String, Failure> {
        // Looked up each time, so that a reload may drop it.
        let (budget, cost) = (self.limiter.budget(&call.budget)?, call.cost.unwrap_or(1));
        let account = call.subject.verified(call.tier.as_deref())?;
        let receipt = match (&call.subject, &call.device) {
            (who, None) => {
                let subject = account.as_ref().map_or(who.subject(), Subject::from);
                budget.charge_cost(subject, cost).await?
            }
            (Who::Email(email), Some(device)) => {
                let logins = LoginBudget::new(budget.clone(), self.device_keys.clone());
                logins.charge_cost(email, &DeviceCookie::parse(device), cost).await?
            }
            (_, Some(_)) => return Err("only an email has a device".into()),
        };
        let standing = receipt.standing();
        // Numbers and hex digits, so nothing needs escaping.
        Ok(format!(
            r#"{{"limit":{},"remaining":{},"reset":{},"receipt":"{}"}}"#,
            standing.limit(),
            standing.remaining(),
            seconds_up(standing.reset()),
            self.receipts.seal(&budget, receipt)
        ))
    }

    async fn refund(&self, Refund { receipt }: Refund) -> String {
        json!({ "refunded": Box::pin(self.receipts.refund(&receipt)).await }).to_string()
    }

    fn device(&self, Device { email }: Device) -> Result<String, Failure> {
        let now = self.limiter.clock().wall();
        let token = DeviceToken::issue(&self.device_keys, Login::new(&email), now);
        Ok(json!({ "device": token.ok_or(Failure::NoKey)?.expose() }).to_string())
    }
}
