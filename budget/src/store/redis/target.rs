//! The store's URL.

use std::path::PathBuf;
use std::{fmt, fs};

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, TlsCertificates};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::{Url, form_urlencoded};

/// Where the store is and how to sign in. Displays without credentials.
pub(super) struct Target {
    /// The first host, with the data servers' user, password and database.
    pub(super) first: ConnectionInfo,
    /// Every host that the URL names: data servers, or sentinels.
    pub(super) seeds: Vec<ConnectionAddr>,
    /// The name under which the sentinels know the primary.
    pub(super) sentinel: Option<String>,
    pub(super) sentinel_username: Option<String>,
    pub(super) sentinel_password: Option<String>,
    pub(super) certificates: Option<TlsCertificates>,
    ca_file: Option<PathBuf>,
}

impl Target {
    /// No error quotes the URL: a password with an odd character can end up in any part of it.
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        const FORM: &str = "is not a store's URL: write redis://user:password@host:port/database, \
            or rediss:// for TLS, with any / ? # or @ in the password percent-encoded";
        let mut url = Url::parse(text.trim()).map_err(|_| FORM)?;
        // Only in a web form is `+` a space. Here it is more likely part of a password.
        let query = url.query().unwrap_or_default().replace('+', "%2B");
        url.set_query(None);
        // The `redis` crate reads `#insecure` as leave to skip certificate checks.
        let first = url.fragment().is_none().then(|| url.into_connection_info().ok());
        let first =
            first.flatten().filter(|first| !matches!(first.addr(), ConnectionAddr::Unix(_)));
        let first = first.ok_or(FORM)?;
        let mut target = Self {
            seeds: vec![first.addr().clone()],
            first,
            sentinel: None,
            sentinel_username: None,
            sentinel_password: None,
            certificates: None,
            ca_file: None,
        };
        for (name, value) in form_urlencoded::parse(query.as_bytes()).into_owned() {
            match name.as_str() {
                _ if value.is_empty() => {
                    return Err("has an option without a value: write name=value");
                }
                "node" => target
                    .seeds
                    .push(target.address(&value).ok_or("has a bad `node`: write host:port")?),
                "sentinel" => target.sentinel = Some(value),
                "sentinel_username" => target.sentinel_username = Some(value),
                "sentinel_password" => target.sentinel_password = Some(value),
                "ca_file" if target.uses_tls() => target.ca_file = Some(value.into()),
                "ca_file" => return Err("has `ca_file` but no TLS: start it with rediss://"),
                _ => {
                    return Err("has an unknown option: use node, sentinel, sentinel_username, \
                                sentinel_password or ca_file");
                }
            }
        }
        let signs_in = target.sentinel_username.is_some() || target.sentinel_password.is_some();
        if signs_in && target.sentinel.is_none() {
            return Err("signs in to sentinels but names no primary: add `sentinel`");
        }
        Ok(target)
    }

    pub(super) fn uses_tls(&self) -> bool {
        matches!(self.first.addr(), ConnectionAddr::TcpTls { .. })
    }

    /// `host:port`, reached in the same way as the first host.
    pub(super) fn address(&self, text: &str) -> Option<ConnectionAddr> {
        let (host, port) = text.rsplit_once(':')?;
        let (host, port) = (host.trim_matches(['[', ']']).to_owned(), port.parse().ok()?);
        // Hosts are shown in logs, so a URL with a password must not pass for one.
        if host.is_empty() || host.contains(['/', '@']) {
            return None;
        }
        Some(match self.uses_tls() {
            true => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            false => ConnectionAddr::Tcp(host, port),
        })
    }

    pub(super) fn prepare_tls(&mut self) -> Result<(), String> {
        if self.uses_tls() {
            // The `redis` crate takes the process's provider, and panics if rustls cannot tell
            // which is meant. An application that has installed one keeps it.
            let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        }
        if let Some(path) = &self.ca_file {
            let unreadable = |cause| format!("cannot read ca_file {}: {cause}", path.display());
            let pem = fs::read(path).map_err(unreadable)?;
            if !matches!(CertificateDer::pem_slice_iter(&pem).next(), Some(Ok(_))) {
                return Err(format!("ca_file {} holds no PEM certificate", path.display()));
            }
            let root_cert = Some(pem);
            self.certificates = Some(TlsCertificates { client_tls: None, root_cert });
        }
        Ok(())
    }

    /// Takes the passwords out of a message.
    pub(super) fn redact(&self, message: &str) -> String {
        // A server that does not know `AUTH` quotes its arguments, and cuts a long one short.
        let message = message.split(", with args beginning with").next().unwrap_or_default();
        let passwords = [self.first.redis_settings().password(), self.sentinel_password.as_deref()];
        let passwords = passwords.into_iter().flatten().filter(|password| !password.is_empty());
        passwords.fold(message.to_owned(), |message, password| message.replace(password, "…"))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.seeds.iter().map(ToString::to_string).collect();
        let tls = if self.uses_tls() { " over TLS" } else { "" };
        match &self.sentinel {
            Some(name) => {
                write!(f, "the primary {name:?} of the sentinels at {}{tls}", hosts.join(", "))
            }
            None => write!(f, "Redis or Valkey at {}{tls}", hosts.join(", ")),
        }
    }
}
