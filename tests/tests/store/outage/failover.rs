//! A primary that is replaced, and a cluster that changes shape.

use futures_util::future::join_all;
use harmony_tests::eventually;

use super::load::Load;
use crate::support::{
    Cluster, PATIENCE, PROGRAMS, Sentinels, Server, admitted, login, newcomer, strict,
};

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn sentinels_replace_a_killed_primary() {
    let (mut primary, replica, mut sentinels) = watched_pair(3).await;
    let load = Load::start(&sentinels.url()).await;
    replica.catches_up_with(&primary).await;
    // The sentinel that the URL names first goes too.
    sentinels.0[0].kill();
    primary.kill();
    replica.reports("INFO", "role", "master").await;
    assert_eq!(load.recovers().await, 0, "the replica had the count");
}

/// The old primary goes on taking writes, so no error says that it is time to move.
#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn sentinels_replace_a_healthy_primary() {
    let (primary, replica, sentinels) = watched_pair(1).await;
    let load = Load::start(&sentinels.url()).await;
    replica.catches_up_with(&primary).await;
    // So that the sentinel cannot demote it.
    primary.run("ACL SETUSER default -slaveof -replicaof").await;
    let fails_over =
        async || sentinels.0[0].try_words::<()>(&["SENTINEL", "FAILOVER", "main"]).await.is_ok();
    eventually(PATIENCE, "the failover starts", fails_over).await;
    replica.reports("INFO", "role", "master").await;
    for budget in &load.budgets {
        let has_moved = async || {
            let visitor = newcomer();
            budget.charge(visitor).await.unwrap();
            replica.ask(&format!("EXISTS test:v1:window:login:ip:{visitor}")).await
        };
        eventually(super::RESUMES_WITHIN, "it writes to the new primary", has_moved).await;
    }
    assert_eq!(load.recovers().await, 0, "the replica had the count");
}

/// A frozen node is harder than a dead one: every attempt to reach it must time out. It is
/// also the only node that the URL names.
#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_cluster_replaces_a_frozen_primary() {
    let mut cluster =
        Cluster::start(3, "cluster-node-timeout 2000\ncluster-replica-validity-factor 0").await;
    cluster.add_replica().await;
    let load = Load::start(&cluster.url()).await;
    cluster.nodes[3].catches_up_with(&cluster.nodes[0]).await;
    cluster.nodes[0].freeze();
    cluster.nodes[3].reports("INFO", "role", "master").await;
    for node in &cluster.nodes[1..] {
        node.reports("CLUSTER INFO", "cluster_state", "ok").await;
    }
    assert_eq!(load.recovers().await, 0, "the replica had the count");
}

#[tokio::test]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn only_a_dead_shards_keys_are_down() {
    let lose_a_shard = async |program| {
        let mut cluster = Cluster::of(program, 2, "cluster-require-full-coverage no").await;
        let load = Load::start(&cluster.url()).await;
        let (budget, witness) = (&load.budgets[0], login(strict(&cluster.url())));
        witness.peek(newcomer()).await.unwrap();
        cluster.nodes[1].kill();
        load.goes_on().await;
        for visitor in std::iter::repeat_with(newcomer).take(40) {
            let slot = format!("CLUSTER KEYSLOT test:v1:window:login:ip:{visitor}");
            let is_alive = cluster.nodes[0].ask::<u16>(&slot).await < 8192;
            assert_eq!(witness.charge_cost(visitor, 5).await.is_ok(), is_alive);
            assert_eq!(admitted(budget, visitor, 10).await, if is_alive { 3 } else { 8 });
        }
        cluster.nodes[1].restart().await;
        cluster.nodes[1].reports("CLUSTER INFO", "cluster_state", "ok").await;
        assert!([0, 8].contains(&load.recovers().await), "8 if that shard had the count");
    };
    join_all(PROGRAMS.map(lose_a_shard)).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn moving_a_slot_is_no_outage() {
    let cluster = Cluster::start(2, "").await;
    let (budget, visitor) = (login(strict(&cluster.url())), newcomer());
    budget.charge(visitor).await.unwrap();

    let key = format!("test:v1:window:login:ip:{visitor}");
    let slot: usize = cluster.nodes[0].ask(&format!("CLUSTER KEYSLOT {key}")).await;
    let (from, to) = (&cluster.nodes[slot / 8192], &cluster.nodes[1 - slot / 8192]);
    let (from_id, to_id): (String, String) =
        (from.ask("CLUSTER MYID").await, to.ask("CLUSTER MYID").await);
    to.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}")).await;
    from.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}")).await;
    assert_eq!(admitted(&budget, visitor, 2).await, 2);
    from.run(&format!("MIGRATE 127.0.0.1 {} {key} 0 30000", to.port)).await;
    assert_eq!(admitted(&budget, visitor, 2).await, 2);
    assert!(budget.refund(budget.charge(visitor).await.unwrap()).await);
    for node in [to, from] {
        node.run(&format!("CLUSTER SETSLOT {slot} NODE {to_id}")).await;
    }
    assert_eq!(admitted(&budget, visitor, 10).await, 3);
}

async fn watched_pair(sentinels: usize) -> (Server, Server, Sentinels) {
    let primary = Server::redis("").await;
    let replica = Server::redis(&format!("replicaof 127.0.0.1 {}", primary.port)).await;
    replica.reports("INFO", "master_link_status", "up").await;
    let sentinels = Sentinels::watching(primary.port, sentinels, "").await;
    sentinels.are_ready().await;
    (primary, replica, sentinels)
}
