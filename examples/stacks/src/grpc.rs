//! A tonic server behind the backend's layer. Routes are `POST /package.Service/Method`.

use harmony_verifier::{Peer, VerifyLayer};
use http::Request;
use tonic::body::Body;
use tonic::transport::server::{TcpConnectInfo, TcpIncoming};
use tonic::transport::{Error, Server};
use tower::util::MapRequestLayer;

pub async fn serve(connections: TcpIncoming, verify: VerifyLayer) -> Result<(), Error> {
    let (_, health) = tonic_health::server::health_reporter();
    Server::builder()
        .layer(MapRequestLayer::new(name_the_peer))
        .layer(verify)
        .add_service(health)
        .serve_with_incoming(connections)
        .await
}

/// tonic says who connected in a type of its own.
fn name_the_peer(mut request: Request<Body>) -> Request<Body> {
    if let Some(socket) = request.extensions().get().and_then(TcpConnectInfo::remote_addr) {
        request.extensions_mut().insert(Peer::from(socket));
    }
    request
}
