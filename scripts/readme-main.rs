//! Serves the README's two snippets and logs in through them. See `check-release`.

mod snippet_1;
mod snippet_2;

use std::net::SocketAddr;

async fn serve(app: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

#[tokio::main]
async fn main() {
    let backend = serve(snippet_2::backend().unwrap()).await;
    let bff = serve(snippet_1::bff(&backend).unwrap()).await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let login = async |password: &str| {
        let form = serde_json::json!({ "email": "ada@example.org", "password": password });
        client.post(format!("{bff}/login")).json(&form).send().await.unwrap()
    };
    assert!(login("correct horse").await.headers().contains_key("set-cookie"));
    for _ in 0..7 {
        assert_eq!(login("guess").await.status(), 401);
    }
    assert_eq!(login("guess").await.status(), 429);
    println!("the README's snippets work");
}
