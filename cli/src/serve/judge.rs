//! Asking the verifier or the limiter, and putting the verdict in a response.

use std::net::IpAddr;
use std::sync::Arc;

use harmony_verifier::{
    Admission, Limiter, ReceiptSealer, RequestHead, Verdict, Verifier, Visitor,
};
use http::header::{ACCEPT_LANGUAGE, CACHE_CONTROL};
use http::{HeaderMap, HeaderName, HeaderValue, Response};

static ADDRESS: HeaderName = HeaderName::from_static("x-harmony-visitor-address");
static SOURCE: HeaderName = HeaderName::from_static("x-harmony-visitor-source");
static REASON: HeaderName = HeaderName::from_static("x-harmony-visitor-reason");
static RECEIPT: HeaderName = HeaderName::from_static("x-harmony-visitor-receipt");

pub(super) struct Judge {
    pub(super) limiter: Limiter,
    /// In the backend role.
    pub(super) verifier: Option<Verifier>,
    /// With the budget API on.
    pub(super) receipts: Option<Arc<ReceiptSealer>>,
}

impl Judge {
    pub(super) async fn answer(&self, request: &RequestHead<'_>) -> Response<String> {
        let (plan, headers) = (self.limiter.plan(request), request.headers);
        match &self.verifier {
            Some(verifier) => {
                let Verdict { visitor, admission } =
                    verifier.verify_plan(request, plan).get().await;
                self.respond(admission, headers, |reply| name_visitor(visitor, reply))
            }
            None => {
                let address = request.peer.and_then(|peer| self.limiter.address(peer, headers));
                let admission = plan.apply(address.into()).get().await;
                self.respond(admission, headers, |reply| name_address(address, reply))
            }
        }
    }

    fn respond(
        &self,
        admission: Admission,
        request: &HeaderMap,
        name_caller: impl FnOnce(&mut HeaderMap),
    ) -> Response<String> {
        let admitted = match admission {
            Ok(admitted) => admitted,
            Err(refusal) => return self.limiter.respond(&refusal, request.get(ACCEPT_LANGUAGE)),
        };
        let mut headers = HeaderMap::with_capacity(8);
        // Every call has the same URL, so a cached answer would admit everyone.
        headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
        name_caller(&mut headers);
        if let Some(admitted) = admitted {
            self.limiter.add_rate_limit_fields(&admitted, &mut headers);
            if let Some(receipt) =
                self.receipts.as_ref().and_then(|it| it.seal_refundable(&admitted))
            {
                headers.insert(&RECEIPT, receipt.try_into().expect("a receipt is hex digits"));
            }
        }
        let mut response = Response::default();
        *response.headers_mut() = headers;
        response
    }
}

fn name_visitor(visitor: Option<Visitor>, reply: &mut HeaderMap) {
    let Some(visitor) = visitor else { return };
    name_address(Some(visitor.address()), reply);
    let source = if visitor.reason().is_some() { "direct" } else { "attested" };
    reply.insert(&SOURCE, HeaderValue::from_static(source));
    if let Some(reason) = visitor.reason() {
        reply.insert(&REASON, HeaderValue::from_static(reason.code()));
    }
}

fn name_address(address: Option<IpAddr>, reply: &mut HeaderMap) {
    if let Some(address) = address {
        reply.insert(&ADDRESS, address.to_string().try_into().expect("an address is plain ASCII"));
    }
}
