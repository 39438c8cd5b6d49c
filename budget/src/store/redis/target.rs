//! The store's URL.

use std::fmt;
use std::path::PathBuf;

use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo};
use url::{Url, form_urlencoded};

/// Where the store is and how to sign in. Displays without credentials.
pub(super) struct Target {
    /// Every host that the URL names, and at least one: data servers, or sentinels.
    pub(super) seeds: Vec<Address>,
    /// The data servers' user, password and database.
    pub(super) login: RedisConnectionInfo,
    /// The name under which the sentinels know the primary.
    pub(super) sentinel: Option<String>,
    pub(super) sentinel_login: RedisConnectionInfo,
    pub(super) tls: bool,
    pub(super) ca_file: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Address {
    pub(super) host: String,
    pub(super) port: u16,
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
        // TLS is ours to set up, so the `redis` crate is shown the plain form.
        let tls = matches!(url.scheme(), "rediss" | "valkeys");
        if url.fragment().is_some() || tls && url.set_scheme("redis").is_err() {
            return Err(FORM);
        }
        let first = url.into_connection_info().map_err(|_| FORM)?;
        let ConnectionAddr::Tcp(host, port) = first.addr().clone() else { return Err(FORM) };
        let mut target = Self {
            seeds: vec![Address { host, port }],
            login: first.redis_settings().clone(),
            sentinel: None,
            sentinel_login: RedisConnectionInfo::default(),
            tls,
            ca_file: None,
        };
        for (name, value) in form_urlencoded::parse(query.as_bytes()).into_owned() {
            match name.as_str() {
                _ if value.is_empty() => {
                    return Err("has an option without a value: write name=value");
                }
                "node" => {
                    // Hosts are shown in logs, so a URL with a password must not pass for one.
                    let (host, port) = Address::split(&value)
                        .filter(|(host, _)| !host.is_empty() && !host.contains(['/', '@']))
                        .ok_or("has a bad `node`: write host:port")?;
                    target.seeds.push(Address { host: host.into(), port });
                }
                "sentinel" => target.sentinel = Some(value),
                "sentinel_username" => {
                    target.sentinel_login = target.sentinel_login.set_username(value)
                }
                "sentinel_password" => {
                    target.sentinel_login = target.sentinel_login.set_password(value)
                }
                "ca_file" if tls => target.ca_file = Some(value.into()),
                "ca_file" => return Err("has `ca_file` but no TLS: start it with rediss://"),
                _ => {
                    return Err("has an unknown option: use node, sentinel, sentinel_username, \
                                sentinel_password or ca_file");
                }
            }
        }
        let signs_in =
            target.sentinel_login.username().or(target.sentinel_login.password()).is_some();
        if signs_in && target.sentinel.is_none() {
            return Err("signs in to sentinels but names no primary: add `sentinel`");
        }
        Ok(target)
    }

    /// Takes the passwords out of a message.
    pub(super) fn redact(&self, message: &str) -> String {
        // A server that does not know `AUTH` quotes its arguments, and cuts a long one short.
        let message = message.split(", with args beginning with").next().unwrap_or_default();
        let passwords = [self.login.password(), self.sentinel_login.password()];
        let passwords = passwords.into_iter().flatten().filter(|password| !password.is_empty());
        passwords.fold(message.to_owned(), |message, password| message.replace(password, "…"))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.seeds.iter().map(ToString::to_string).collect();
        let tls = if self.tls { " over TLS" } else { "" };
        match &self.sentinel {
            Some(name) => {
                write!(f, "the primary {name:?} of the sentinels at {}{tls}", hosts.join(", "))
            }
            None => write!(f, "Redis or Valkey at {}{tls}", hosts.join(", ")),
        }
    }
}

impl Address {
    /// The parts of `host:port`.
    pub(super) fn split(text: &str) -> Option<(&str, u16)> {
        let (host, port) = text.rsplit_once(':')?;
        Some((host.trim_matches(['[', ']']), port.parse().ok()?))
    }

    /// Another server, as this one names it. An empty host means its own.
    pub(super) fn announces(&self, host: &str, port: u16) -> Self {
        Self { host: if host.is_empty() { &self.host } else { host }.into(), port }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
