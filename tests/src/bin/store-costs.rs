//! Measures the costs that `docs/store.md` quotes: `store-costs URL`.
//!
//! The server should be otherwise idle, because these are differences in its own `INFO`.

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use harmony_budget::{BudgetRule, Email, Limiter, Policy, StoreRule, WhenDown};
use harmony_budget::{Claimed, Payer, RequestHead};
use redis::{Client, Connection, InfoDict};

const LIFETIME: Duration = Duration::from_secs(900);

/// Each row that adds keys doubles their number, so each pays its share of the server's hash
/// tables, which double too.
const KEYS: u32 = 200_000;
const LONE_OPERATIONS: u32 = 20_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("usage: store-costs URL")?;
    let store = StoreRule::new(&url, "harmony-backend-production");
    let policy = Policy::new()
        .budget("login", BudgetRule::new(2, LIFETIME))
        .budget("api", BudgetRule::new(1, LIFETIME).burst(8).routes(["GET /api"]))
        .store(store.timeout(Duration::from_secs(10)).when_down(WhenDown::Refuse));
    let limiter = Limiter::new(policy)?;
    let (window, bucket) = (limiter.budget("login")?, limiter.budget("api")?);

    let address = |n: u32| IpAddr::from(Ipv4Addr::from_bits(0xc6c6_0000 + n));
    let admit = async |n| assert!(window.charge(address(n)).await.is_ok());
    let refuse = async |n| assert_eq!(window.charge(address(n)).await.unwrap_err().status(), 429);
    let pour = async |n| assert!(bucket.charge(address(n)).await.is_ok());
    let email = async |n| assert!(window.charge(Email(&format!("{n}@example.org"))).await.is_ok());
    let attest = async |path, n: u32| {
        let nonce = u128::from(n).to_le_bytes()[..12].try_into().unwrap();
        let plan = limiter.plan(&RequestHead::new("GET", path));
        let claimed = plan.apply_once(Payer::Visitor(address(n % KEYS)), nonce, LIFETIME);
        assert!(matches!(claimed.unwrap().await, Claimed::First(Ok(_))));
    };
    let claim = async |n| attest("/", n).await;
    let request = async |first, n| attest("/api", first + n).await;

    let mut server = Server(Client::open(url)?.get_connection()?);
    println!("operation         per call  server µs  script µs  bytes  per second");
    server.measure("window, new", 64, KEYS, admit).await?;
    server.measure("window, open", 64, KEYS, admit).await?;
    server.measure("window, refused", 64, KEYS, refuse).await?;
    server.measure("bucket, new", 64, KEYS, pour).await?;
    server.measure("email, new", 64, 2 * KEYS, email).await?;
    server.measure("nonce", 64, 4 * KEYS, claim).await?;
    server.measure("request", 64, KEYS, async |n| request(4 * KEYS, n).await).await?;
    server.measure("request, alone", 1, LONE_OPERATIONS, async |n| request(5 * KEYS, n).await).await
}

struct Server(Connection);

impl Server {
    async fn measure(
        &mut self,
        name: &str,
        in_flight: u32,
        count: u32,
        operation: impl AsyncFn(u32),
    ) -> Result<(), Box<dyn Error>> {
        let (before, start) = (self.totals()?, Instant::now());
        let caller = async |first| {
            for n in (first..count).step_by(in_flight as usize) {
                operation(n).await;
            }
        };
        join_all((0..in_flight).map(caller)).await;
        let rate = f64::from(count) / start.elapsed().as_secs_f64();
        let after = self.totals()?;
        let [calls, cpu, script, bytes] =
            std::array::from_fn(|index| (after[index] - before[index]) / f64::from(count));
        println!("{name:17} {:8.1} {cpu:10.1} {script:10.1} {bytes:6.0} {rate:11.0}", 1.0 / calls);
        Ok(())
    }

    /// Script calls, microseconds of CPU, microseconds in the script, and bytes in use.
    fn totals(&mut self) -> Result<[f64; 4], Box<dyn Error>> {
        let info: InfoDict = redis::cmd("INFO").arg("all").query(&mut self.0)?;
        let number = |name| info.get::<f64>(name).ok_or(format!("INFO has no {name}"));
        let script: String = info.get("cmdstat_evalsha").unwrap_or_default();
        let of_script = |name| {
            let value = script.split(',').find_map(|field| field.strip_prefix(name));
            value.unwrap_or("0").parse::<f64>()
        };
        let cpu = (number("used_cpu_user")? + number("used_cpu_sys")?) * 1e6;
        Ok([of_script("calls=")?, cpu, of_script("usec=")?, number("used_memory")?])
    }
}
