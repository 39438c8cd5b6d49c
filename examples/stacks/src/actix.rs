//! The backend's job as an actix-web middleware:
//! `App::new().app_data(verifier).wrap(from_fn(verify))`. Handlers take `ReqData<Visitor>`.

use actix_web::{HttpMessage, HttpResponse, Result, body::BoxBody, dev::*, middleware::Next};
use harmony_verifier::{HEADER, Peer, RequestHead, Verifier};

pub async fn verify(mut request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse> {
    let verifier = request.app_data::<Verifier>().expect("a Verifier in app_data").clone();
    let (limiter, sent) = (verifier.limiter(), request.headers().iter().flat_map(copy).collect());
    let mut head = RequestHead::new(request.method().as_str(), request.path()).headers(&sent);
    head.peer = request.peer_addr().map(Peer::from);
    let verdict = verifier.verify_plan(&head, limiter.plan(&head)).get().await;
    request.headers_mut().remove(HEADER.as_str());
    verdict.visitor.map(|visitor| request.extensions_mut().insert(visitor));

    let (mut response, ours) = match verdict.admission {
        Ok(admitted) => {
            let mut fields = http::HeaderMap::new();
            admitted.inspect(|admitted| limiter.add_rate_limit_fields(admitted, &mut fields));
            (next.call(request).await?, fields)
        }
        Err(refusal) => {
            let (head, text) = limiter.respond(&refusal, sent.get("accept-language")).into_parts();
            let status = head.status.as_u16().try_into().expect("a valid status");
            (request.into_response(HttpResponse::build(status).body(text)), head.headers)
        }
    };
    ours.iter().flat_map(copy).for_each(|(name, value)| response.headers_mut().append(name, value));
    Ok(response)
}

/// actix-web has header types of its own.
fn copy<'a, Name: std::str::FromStr, Value: TryFrom<&'a [u8]>>(
    (name, value): (&impl AsRef<str>, &'a impl AsRef<[u8]>),
) -> Option<(Name, Value)> {
    name.as_ref().parse().ok().zip(value.as_ref().try_into().ok())
}
