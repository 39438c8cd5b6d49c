//! `demo`: real requests through a real BFF to a real backend, and what came back.

mod servers;

use std::error::Error;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};

use harmony_proof::{Claim, Clock, HEADER, Keys, Nonce, Timestamp};
use harmony_verifier::DeviceCookie;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder, Response};
use tracing::subscriber::NoSubscriber;

use self::servers::{CHARGED, Login, PASSWORD, Servers};
use crate::Outcome;

const A: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 7));
const B: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 23));
const NAMED: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 99));
const REFUSED: &str = "refused, with Retry-After";

/// A status, and who was charged.
type Answer = (u16, String);

type Fallible<T = ()> = Result<T, Box<dyn Error>>;

pub(crate) fn run(out: &mut impl Write) -> Outcome {
    // The demo provokes every warning on purpose.
    let _quiet = tracing::subscriber::set_default(NoSubscriber::new());
    let mut demo = Demo {
        keys: Keys::generate(),
        client: Client::builder().no_proxy().tls_certs_only([]).build()?,
        out,
        as_expected: true,
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(demo.play())?;
    Ok(demo.as_expected)
}

struct Demo<'a, W> {
    keys: Keys,
    client: Client,
    out: &'a mut W,
    as_expected: bool,
}

impl<W: Write> Demo<'_, W> {
    async fn play(&mut self) -> Fallible {
        writeln!(
            self.out,
            "Login allows 8 attempts per address in 15 minutes. A is {A}, B is {B}."
        )?;
        self.lock_out().await?;
        let servers = Servers::start(&self.keys, &["POST /auth/login"]).await?;
        self.cure(&servers).await?;
        self.bad_proofs(&servers).await?;
        self.known_device().await?;
        let verdict = if self.as_expected { "Every outcome was as expected." } else { "FAILED" };
        Ok(writeln!(self.out, "\n{verdict}")?)
    }

    async fn lock_out(&mut self) -> Fallible {
        let servers = Servers::start(&self.keys, &[]).await?;
        self.heading("Without proofs, A locks B out")?;
        let guesses = [(); 8].map(|()| self.visit(&servers, A, "guess"));
        self.row("A, 8 wrong passwords", guesses, 401, "127.0.0.1, direct: missing").await?;
        self.row("B, right password", [self.visit(&servers, B, PASSWORD)], 429, REFUSED).await
    }

    async fn cure(&mut self, servers: &Servers) -> Fallible {
        self.heading("With proofs, A is stopped and B is served")?;
        let guesses = [(); 8].map(|()| self.visit(servers, A, "guess"));
        self.row("A, 8 wrong passwords", guesses, 401, &format!("{A}, attested")).await?;
        self.row("A, a ninth", [self.visit(servers, A, "guess")], 429, REFUSED).await?;
        self.serve_b(servers).await
    }

    async fn bad_proofs(&mut self, servers: &Servers) -> Fallible {
        self.heading("Straight to the backend, bad proofs fall back")?;
        let good = self.proof("/auth/login", 0)?;
        let forged =
            HeaderValue::try_from(good.to_str()?.replace(&NAMED.to_string(), "192.0.2.98"))?;
        let expired = self.proof("/auth/login", 61_000)?;
        let elsewhere = self.proof("/contact-requests", 0)?;

        let call = self.call(servers, &good, "first");
        self.row("a good proof", [call], 401, &format!("{NAMED}, attested")).await?;
        for (label, proof, reason) in [
            ("forged, twice", &forged, "bad_signature"),
            ("replayed, twice", &good, "replayed"),
            ("expired, twice", &expired, "expired"),
            ("for another route, twice", &elsewhere, "wrong_route"),
        ] {
            let calls = [(); 2].map(|()| self.call(servers, proof, reason));
            self.row(label, calls, 401, &format!("127.0.0.1, direct: {reason}")).await?;
        }
        self.row("a ninth bad proof", [self.call(servers, &forged, "ninth")], 429, REFUSED).await?;
        self.serve_b(servers).await
    }

    async fn known_device(&mut self) -> Fallible {
        let servers = Servers::start(&self.keys, &["POST /auth/login"]).await?;
        self.heading("A guesses at B's email, and B's own browser still gets in")?;
        let first = self.visit(&servers, B, PASSWORD).send().await?;
        let mut cookie = HeaderMap::new();
        DeviceCookie::in_response(first.headers()).add_to_request(&mut cookie);
        self.print("B logs in once", [answer(&first)?].into(), 200, &format!("{B}, attested"))?;

        let guesses = [(); 7].map(|()| self.visit_as(&servers, A, B, "guess"));
        self.row("A, 7 guesses at B's email", guesses, 401, &format!("{A}, attested")).await?;
        self.row("A, an eighth", [self.visit_as(&servers, A, B, "guess")], 429, REFUSED).await?;
        self.row("B, in a new browser", [self.visit(&servers, B, PASSWORD)], 429, REFUSED).await?;
        let known = self.visit(&servers, B, PASSWORD).headers(cookie);
        self.row("B, in the same browser", [known], 200, &format!("{B}, attested")).await
    }

    async fn serve_b(&mut self, servers: &Servers) -> Fallible {
        let login = self.visit(servers, B, PASSWORD);
        self.row("B, right password", [login], 200, &format!("{B}, attested")).await
    }

    /// A login through the BFF, as its proxy would pass it on.
    fn visit(&self, servers: &Servers, visitor: IpAddr, password: &str) -> RequestBuilder {
        self.visit_as(servers, visitor, visitor, password)
    }

    /// The same, with the email of `owner`.
    fn visit_as(
        &self,
        servers: &Servers,
        visitor: IpAddr,
        owner: IpAddr,
        password: &str,
    ) -> RequestBuilder {
        let login = Login { email: format!("{owner}@example.org"), password: password.into() };
        let request = self.client.post(format!("http://{}/login", servers.bff));
        request.header("cf-connecting-ip", visitor.to_string()).json(&login)
    }

    /// A login that bypasses the BFF.
    fn call(&self, servers: &Servers, proof: &HeaderValue, user: &str) -> RequestBuilder {
        let login = Login { email: format!("{user}@example.org"), password: "guess".into() };
        let request = self.client.post(format!("http://{}/auth/login", servers.backend));
        request.header(HEADER, proof).json(&login)
    }

    fn proof(&self, route: &str, age_ms: i64) -> Fallible<HeaderValue> {
        let issued = Timestamp(Clock::system().wall().0 - age_ms);
        let claim = Claim { address: NAMED, method: "POST", route };
        Ok(harmony_proof::sign(&self.keys, claim, issued, Nonce::random())?)
    }

    fn heading(&mut self, title: &str) -> Fallible {
        Ok(writeln!(self.out, "\n{title}\n  {:26} status  charged to", "request")?)
    }

    async fn row(
        &mut self,
        label: &str,
        requests: impl IntoIterator<Item = RequestBuilder>,
        status: u16,
        note: &str,
    ) -> Fallible {
        let mut answers = Vec::new();
        for request in requests {
            answers.push(answer(&request.send().await?)?);
        }
        self.print(label, answers, status, note)
    }

    /// Prints each distinct answer, marking any but the expected one.
    fn print(
        &mut self,
        label: &str,
        mut answers: Vec<Answer>,
        status: u16,
        note: &str,
    ) -> Fallible {
        answers.dedup();
        for (got_status, got_note) in answers {
            write!(self.out, "  {label:26} {got_status:<7} {got_note}")?;
            if (got_status, got_note.as_str()) != (status, note) {
                self.as_expected = false;
                write!(self.out, "  <- WRONG: expected {status}, {note}")?;
            }
            writeln!(self.out)?;
        }
        Ok(())
    }
}

fn answer(response: &Response) -> Fallible<Answer> {
    let note = match (response.headers().get(CHARGED), response.headers().get(RETRY_AFTER)) {
        (Some(charged), _) => charged.to_str()?,
        (None, Some(_)) => REFUSED,
        (None, None) => "nobody",
    };
    Ok((response.status().as_u16(), note.into()))
}
