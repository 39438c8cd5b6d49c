use harmony_verifier::HEADER;
use tonic::transport::Endpoint;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Request};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::{ADA, BOB, two_calls_of};

const CHECK: &str = "/grpc.health.v1.Health/Check";

#[tokio::test]
async fn a_tonic_client_reads_a_refusal_as_resource_exhausted() {
    let (verifier, bff) = two_calls_of(&format!("POST {CHECK}"));
    let connections = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let server = Endpoint::new(format!("http://{}", connections.local_addr().unwrap())).unwrap();
    tokio::spawn(harmony_stacks::grpc::serve(connections, verifier.into()));

    let mut client = HealthClient::new(server.connect().await.unwrap());
    let mut check = async |visitor: Option<&str>| {
        let mut request = Request::new(HealthCheckRequest::default());
        if let Some(proof) = visitor.map(|visitor| bff.valid(visitor, "POST", CHECK)) {
            request.metadata_mut().as_mut().insert(HEADER, proof);
        }
        client.check(request).await
    };
    for caller in [Some(ADA), Some(BOB), None] {
        for remaining in ["1", "0"] {
            let answer = check(caller).await.unwrap();
            assert_eq!(answer.metadata().get("ratelimit-remaining").unwrap(), remaining);
        }
        let status = check(caller).await.unwrap_err();
        assert_eq!((status.code(), status.message()), (Code::ResourceExhausted, "rate_limited"));
        assert_eq!(status.metadata().get("retry-after").unwrap(), "60");
    }
}
