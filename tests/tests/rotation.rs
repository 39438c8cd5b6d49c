//! Two BFFs and two backends under load while their key files change. This runs in real time,
//! because the two seconds are the promise.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use harmony_proof::{Key, KeyId};
use harmony_signer::{AdmitLayer, Admitted, Backend, Signer};
use harmony_tests::{client, eventually, serve};
use harmony_verifier::{BudgetRule, HEADER, Keys, Limiter, Policy, VerifyLayer, Visitor};
use tempfile::TempDir;

const RELOAD: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Update {
    InPlace,
    Rename,
    /// As Kubernetes does: the file is a link through `..data`, which is itself replaced.
    SwapLink,
}

struct KeyFile {
    folder: TempDir,
    update: Update,
    keys: Keys,
}

impl KeyFile {
    fn new(update: Update, key: &Key) -> Self {
        let folder = tempfile::tempdir().unwrap();
        write(&folder, update, &key.expose_hex());
        Self { keys: Keys::from_file(folder.path().join("key")).unwrap(), folder, update }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("key")
    }

    async fn set(&self, keys: &[&Key]) {
        let text: Vec<_> = keys.iter().map(|key| key.expose_hex().to_string()).collect();
        if let Update::InPlace = self.update {
            // A slow writer: for a moment the file is valid, and empty.
            fs::write(self.path(), "").unwrap();
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        write(&self.folder, self.update, &text.join(","));
        let ids: Vec<KeyId> = keys.iter().map(|key| key.id()).collect();
        eventually(RELOAD, "the keys are reloaded", async || self.keys.ids() == ids).await;
    }
}

fn write(folder: &TempDir, update: Update, text: &str) {
    let at = |name: &str| folder.path().join(name);
    match update {
        Update::InPlace => fs::write(at("key"), text).unwrap(),
        Update::Rename => {
            fs::write(at("next"), text).unwrap();
            fs::rename(at("next"), at("key")).unwrap();
        }
        Update::SwapLink => {
            let version = tempfile::tempdir_in(folder).unwrap().keep();
            fs::write(version.join("key"), text).unwrap();
            std::os::unix::fs::symlink(version, at("next")).unwrap();
            fs::rename(at("next"), at("..data")).unwrap();
            if !at("key").exists() {
                std::os::unix::fs::symlink("..data/key", at("key")).unwrap();
            }
        }
    }
}

fn limiter(limit: u32) -> Limiter {
    let rule = BudgetRule::new(limit, Duration::from_secs(3_600)).as_default();
    Limiter::new(Policy::new().budget("all", rule)).unwrap()
}

async fn backend(keys: &Keys, limit: u32) -> SocketAddr {
    let outcome =
        async |visitor: Visitor| visitor.reason().map_or("attested", |reason| reason.code());
    serve(
        Router::new()
            .route("/", post(outcome))
            .layer(VerifyLayer::new(keys.clone(), limiter(limit))),
    )
    .await
}

async fn bff(keys: &Keys, backend: SocketAddr) -> SocketAddr {
    let backend = Backend::new(&format!("http://{backend}"), keys.clone()).unwrap();
    let relay = async |visitor: Admitted, State(backend): State<Backend>| {
        backend.post("/", &visitor).relay().await
    };
    let app = Router::new().route("/", post(relay)).with_state(backend.attest(["POST /"]).unwrap());
    serve(app.layer(AdmitLayer::new(limiter(10_000_000)))).await
}

/// `order` lists the two BFFs (0, 1) and the two backends (2, 3), in waves.
async fn rotate_under_load(order: &[&[usize]]) {
    let (old, new) = (Key::generate(), Key::generate());
    let files = [Update::InPlace, Update::SwapLink, Update::Rename, Update::InPlace]
        .map(|how| KeyFile::new(how, &old));
    let outcomes = Arc::new(Mutex::new(Vec::new()));
    for backend_file in &files[2..] {
        let backend = backend(&backend_file.keys, 10_000_000).await;
        for bff_file in &files[..2] {
            let (url, outcomes) =
                (format!("http://{}/", bff(&bff_file.keys, backend).await), Arc::clone(&outcomes));
            tokio::spawn(async move {
                let (client, mut pace) =
                    (client(), tokio::time::interval(Duration::from_millis(10)));
                loop {
                    pace.tick().await;
                    let outcome = async { client.post(&url).send().await?.text().await }.await;
                    outcomes
                        .lock()
                        .unwrap()
                        .push(outcome.unwrap_or_else(|error| error.to_string()));
                }
            });
        }
    }
    let served = || outcomes.lock().unwrap().len();
    for step in [&[&old, &new][..], &[&new, &old], &[&new]] {
        for wave in order {
            futures_util::future::join_all(wave.iter().map(|&place| files[place].set(step))).await;
            let before = served();
            eventually(Duration::from_secs(10), "traffic flows", async || served() > before + 40)
                .await;
        }
    }
    let outcomes = outcomes.lock().unwrap();
    assert_eq!(outcomes.iter().find(|outcome| *outcome != "attested"), None);
}

#[tokio::test]
async fn rotation_in_any_order_causes_no_fallback() {
    tokio::join!(
        rotate_under_load(&[&[0, 1], &[2, 3]]),
        rotate_under_load(&[&[2, 3], &[0, 1]]),
        rotate_under_load(&[&[0, 3], &[1, 2]]),
    );
}

#[tokio::test]
async fn revocation_takes_effect_within_two_seconds_and_a_reload_keeps_all_state() {
    let (key, other) = (Key::generate(), Key::generate());
    let file = KeyFile::new(Update::Rename, &key);
    let (backend, signer) =
        (backend(&file.keys, 4).await, Signer::new(Keys::parse(&key.expose_hex()).unwrap()));
    let visitor = harmony_signer::testing::admitted("127.0.0.1");
    let fresh = || signer.proof(&visitor, "POST", "/").unwrap();
    let send = async |proof| {
        let response =
            client().post(format!("http://{backend}/")).header(HEADER, proof).send().await;
        response.unwrap().text().await.unwrap()
    };

    let first = fresh();
    assert_eq!(send(first.clone()).await, "attested");
    file.set(&[&other, &key]).await;
    assert_eq!(send(first).await, "replayed");
    file.set(&[&other]).await;
    assert_eq!(send(fresh()).await, "unknown_key");
    fs::remove_file(file.path()).unwrap();
    // It takes 30 s.
    eventually(30 * RELOAD, "deleting revokes", async || file.keys.ids().is_empty()).await;
    assert_eq!(send(fresh()).await, "no_key");
    assert!(send(fresh()).await.contains("rate_limited"));
}
