use harmony_signer::{Destination, DestinationError};

#[test]
fn plain_http_is_for_private_hosts() {
    for host in [
        "api:8080",
        "localhost.",
        "127.0.0.1",
        "10.1.2.3",
        "[::1]",
        "[fd00::1]",
        "api.prod.svc.cluster.local",
    ] {
        Destination::new(&format!("http://{host}")).unwrap();
    }
    for host in [
        "api.example.org",
        "203.0.113.7",
        "3405803783",
        "[2001:db8::1]",
        "local.example.org",
        "x.in-addr.arpa",
    ] {
        let base = format!("http://{host}");
        assert!(matches!(Destination::new(&base), Err(DestinationError::PublicHttp(_))), "{host}");
        Destination::danger_allow_public_http(&base).unwrap();
        Destination::new(&format!("https://{host}")).unwrap();
    }
}

#[test]
fn a_base_is_a_plain_url() {
    for base in [
        "api:8080",
        "ftp://api",
        "http://u:hunter2@api",
        "http://u@api",
        "http://api?x",
        "http://api#x",
        "",
    ] {
        assert!(matches!(Destination::new(base), Err(DestinationError::Url)), "{base}");
    }
    let error = Destination::new("http://api").unwrap().attest(["/login"]).unwrap_err();
    assert!(error.to_string().contains("write a method"));
}

#[test]
fn no_path_names_another_host() {
    let api = Destination::new("http://api:8080").unwrap();
    for path in ["//other/x", "@other/x", "\\\\other", "http://other/", ".other", "/x#y"] {
        let url = api.url(path);
        assert_eq!(
            (url.host_str(), url.port(), url.fragment()),
            (Some("api"), Some(8080), None),
            "{path}"
        );
    }
    assert_eq!(
        Destination::new("http://api/v1/").unwrap().url("/a b?c=d").as_str(),
        "http://api/v1/a%20b?c=d"
    );
}

#[test]
fn only_listed_routes_of_the_one_origin_want_a_proof() {
    let api = Destination::new("https://api/v1").unwrap().attest(["POST /login"]).unwrap();
    let wants = |method, url: &str| api.wants_proof(method, &url.parse().unwrap());
    assert!(wants("POST", "https://API:443/v1/login?x"));
    assert!(!wants("GET", "https://api/v1/login"));
    for url in [
        "http://api:443/v1/login",
        "https://api:444/v1/login",
        "https://apj/v1/login",
        "https://api/login",
        "https://api/v1x/login",
    ] {
        assert!(!wants("POST", url), "{url}");
    }
}

#[test]
fn no_path_leaves_the_prefix() {
    let api = Destination::new("http://api/v1").unwrap();
    for path in ["/users/%2e%2e/../admin", "../admin", "admin"] {
        assert_eq!(api.url(path).path(), "/v1/admin");
    }
}
