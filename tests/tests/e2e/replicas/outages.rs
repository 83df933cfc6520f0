//! Replicas and Redis that stop, stall and forget.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::*;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn while_redis_is_down_only_new_listens_are_refused_and_then_all_are_told() {
    let mut fleet = Fleet::start(|it| it).await;
    let ann = connect(fleet.ports[0], "ann").await;
    let bob = connect(fleet.ports[1], "bob").await;
    let (mut near, mut far) = (listen(&ann).await, listen(&bob).await);

    fleet.redis.0.kill();
    assert!(try_listen(&ann).await.is_none());
    assert_eq!(call(&ann, "interview", json!({})).await, "ONE TWO");
    fleet.servers[0].publish(note("during"));
    assert_eq!(next(&mut near).await, note("during"));

    fleet.redis.restart().await;
    for listen in [&mut near, &mut far] {
        assert_eq!(next(listen).await, Change::updated("note://all"));
    }
    until(async || fleet.redis.leases() == 2).await;
    assert!(try_listen(&ann).await.is_some());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redis_that_stalls_refuses_a_listen_and_keeps_no_slot_for_it() {
    let fleet = Fleet::start(|it| it).await;
    let ann = connect(fleet.ports[0], "ann").await;
    fleet.redis.run("CLIENT PAUSE 60000 WRITE");
    assert!(try_listen(&ann).await.is_none());
    fleet.redis.run("CLIENT UNPAUSE");
    until(async || fleet.servers[0].stats().hub.leases == 0).await;
    assert_eq!(fleet.redis.leases(), 0);
    assert!(try_listen(&ann).await.is_some());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_cap_holds_again_after_redis_has_lost_its_data() {
    let fleet = Fleet::start(|it| it).await;
    let first = connect(fleet.ports[0], "ann").await;
    let second = connect(fleet.ports[1], "ann").await;
    let old = [listen(&first).await, listen(&first).await];
    fleet.redis.run("FLUSHALL");
    let _new = [listen(&second).await, listen(&second).await];
    for mut listen in old {
        assert_is_the_cap(soon(listen.next()).await.unwrap().unwrap_err());
    }
    assert_eq!(fleet.subscriptions(), [0, CAP, 0]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_that_shuts_down_has_sent_its_changes_and_returned_its_leases() {
    let fleet = Fleet::start(|it| it).await;
    let _leaving = listen(&connect(fleet.ports[0], "ann").await).await;
    let mut staying = listen(&connect(fleet.ports[1], "ann").await).await;
    fleet.servers[0].publish(note("last"));
    soon(fleet.servers[0].shutdown()).await;
    assert_eq!(fleet.redis.leases(), 1);
    assert_eq!(next(&mut staying).await, note("last"));
}

#[tokio::test]
#[ignore = "needs redis-server and nginx"]
async fn replicas_agree_on_a_key_again_after_redis_has_lost_it() {
    let mut fleet = Fleet::start(|it| it).await;
    fleet.redis.run("SET mcp:1:fixture-server:seal 0123456789abcdef0123456789abcdef");
    let newcomer = fleet.add(|it| it).await;
    let nginx = Nginx::start([fleet.ports[0], fleet.ports[1], newcomer], true).await;
    let client = connect(nginx.program.port, "ann").await;
    // Three calls, so that each replica opens what another has sealed.
    until(async || {
        let mut agreed = true;
        for _ in 0..3 {
            client.call_tool("echo", json!({"text": "shifts the turn"})).await.unwrap();
            agreed &= client.call_tool("interview", ()).await.is_ok();
        }
        agreed
    })
    .await;

    fleet.redis.run("FLUSHALL");
    until(async || {
        fleet.redis.run("GET mcp:1:fixture-server:seal") == ["0123456789abcdef0123456789abcdef"]
    })
    .await;
}

/// With real processes and the default settings, so it lasts as long as a lease.
#[tokio::test]
#[ignore = "needs redis-server and nginx"]
async fn watches_end_on_the_latest_state_after_a_kill_and_a_restart_under_load() {
    const LEASE: Duration = Duration::from_secs(30);
    let mut redis = RedisServer::start().await;
    let arguments = ["--redis", &redis.url(), "--max-subscriptions-per-principal", "2"];
    let mut replicas = Vec::new();
    for _ in 0..3 {
        replicas.push(Program::fixture(&arguments).await);
    }
    let nginx = Nginx::start([0, 1, 2].map(|n| replicas[n].port), true).await;
    let port = nginx.program.port;

    // The state is a number. A watcher reads it whenever it is told anything.
    let (state, mut tasks) = (Arc::new(AtomicU64::new(0)), JoinSet::new());
    let mut seen = Vec::new();
    for principal in 0..10 {
        let client = connect(port, &format!("watcher-{principal}")).await;
        let mut watch = client.watch(Filter::new().resource("note://todo")).await.unwrap();
        let (state, mine) = (state.clone(), Arc::new(AtomicU64::new(0)));
        seen.push(mine.clone());
        tasks.spawn(async move {
            while let Some(update) = watch.next().await {
                update.unwrap();
                mine.store(state.load(SeqCst), SeqCst);
            }
        });
    }
    let all_see = |least: u64| seen.iter().all(|it| it.load(SeqCst) >= least);
    let write = async |client: &Client, state: &AtomicU64| {
        state.fetch_add(1, SeqCst);
        client.call_tool("publish", json!({"kind": "updated"})).await
    };
    let loaded = AtomicBool::new(true);
    let load = async {
        let writer = connect(port, "writer").await;
        while loaded.load(SeqCst) {
            write(&writer, &state).await.unwrap();
        }
    };

    let doomed = connect(replicas[0].port, "ann").await;
    let _anns = [listen(&doomed).await, listen(&doomed).await];
    let ann = connect(port, "ann").await;
    let faults = async {
        until(async || all_see(50)).await;
        redis.restart().await;
        let restarted_at = state.load(SeqCst);
        until(async || all_see(restarted_at + 50) && redis.leases() == seen.len() + CAP).await;
        assert!(try_listen(&ann).await.is_none());
        loaded.store(false, SeqCst);
    };
    tokio::join!(load, faults);
    until(async || all_see(state.load(SeqCst))).await;

    // The last change reaches no other replica: Redis refuses it until its sender is dead.
    sleep(Duration::from_secs(2)).await;
    redis.run("ACL SETUSER default -publish");
    write(&doomed, &state).await.unwrap();
    replicas[0].kill();
    redis.run("ACL SETUSER default +publish");
    assert!(try_listen(&ann).await.is_none(), "a dead replica's leases last");
    let recovery = async {
        until(async || all_see(state.load(SeqCst))).await;
        let mut listens = Vec::new();
        while listens.len() < CAP {
            listens.extend(try_listen(&ann).await);
            sleep(Duration::from_millis(100)).await;
        }
        listens
    };
    let _anns = timeout(LEASE + Duration::from_secs(5), recovery).await.unwrap();
    assert!(try_listen(&ann).await.is_none());
    assert!(tasks.try_join_next().is_none(), "a watch has ended");
}
