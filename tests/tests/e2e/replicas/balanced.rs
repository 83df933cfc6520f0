//! Three healthy replicas behind nginx.

use mcp_tokio::client::{Era, Started, Update};
use mcp_tokio::model::TaskStatus;
use mcp_tokio::server::Route;

use super::*;

#[tokio::test]
#[ignore = "needs redis-server and nginx"]
async fn calls_and_rounds_of_input_land_on_every_replica() {
    let fleet = Fleet::start(|it| it).await;
    let nginx = Nginx::start(fleet.ports, true).await;
    let client = connect(nginx.program.port, "ann").await;
    for text in ["a", "b", &"long".repeat(1 << 19)] {
        assert_eq!(call(&client, "echo", json!({"text": text})).await, text);
    }
    assert_eq!(call(&client, "interview", json!({})).await, "ONE TWO");
    let mut runs = fleet.take_runs();
    runs.sort_unstable();
    assert_eq!(runs, [0, 1, 2]);
}

#[tokio::test]
#[ignore = "needs redis-server and nginx"]
async fn every_listener_hears_each_change_once() {
    let fleet = Fleet::start(|it| it).await;
    let nginx = Nginx::start(fleet.ports, true).await;
    let mut clients = Vec::new();
    for principal in ["ann", "bob", "eve"] {
        clients.push(connect(nginx.program.port, principal).await);
    }
    let mut listens = Vec::new();
    for client in &clients {
        listens.push(listen(client).await);
    }
    assert_eq!(fleet.subscriptions(), [1, 1, 1]);

    // A repeat would take the place of the next round's first change.
    for round in 0..4 {
        let uri = format!("note://all/{round}/{{n}}");
        call(&clients[0], "publish", json!({"kind": "updated", "uri": uri, "count": 100})).await;
        for listen in &mut listens {
            for n in 0..100 {
                assert_eq!(next(listen).await, note(format_args!("{round}/{n}")));
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server and nginx"]
async fn the_cap_counts_across_replicas_however_listens_race() {
    let fleet = Fleet::start(|it| it).await;
    let nginx = Nginx::start(fleet.ports, true).await;
    let ann = connect(nginx.program.port, "ann").await;
    let racers = futures_util::future::join_all((0..30).map(|_| try_listen(&ann))).await;
    let mut admitted: Vec<_> = racers.into_iter().flatten().collect();
    assert_eq!(admitted.len(), CAP);
    let _others = listen(&connect(nginx.program.port, "bob").await).await;

    admitted.pop();
    until(async || fleet.redis.leases() == CAP).await;
    admitted.push(listen(&ann).await);
    assert!(try_listen(&ann).await.is_none());
}

#[tokio::test]
#[ignore = "needs redis-server and nginx"]
async fn any_replica_answers_for_a_task_takes_its_input_and_cancels_it() {
    let fleet = Fleet::start(|builder| {
        let endless = async |State(witness): State<Witness>| {
            let _running = witness.runs.clone();
            witness.runs.lock().unwrap().push(witness.replica);
            std::future::pending::<String>().await
        };
        builder
            .route(Route::tool("long_interview", "", interview).as_task())
            .route(Route::tool("endless", "", endless).as_task())
    })
    .await;
    let nginx = Nginx::start(fleet.ports, true).await;
    let ann = connect_with(answering().tasks(), nginx.program.port, "ann").await;
    let bob = connect_with(answering().tasks(), nginx.program.port, "bob").await;
    let start = async |tool| match soon(ann.call_tool(tool, ()).detach()).await.unwrap() {
        Started::Task(task) => task.task_id,
        Started::Done(result) => panic!("{result:?}"),
    };

    // This client reaches only a replica that did not start the task.
    let id = start("long_interview").await;
    until(async || !fleet.runs.lock().unwrap().is_empty()).await;
    let other = (fleet.take_runs()[0] + 1) % 3;
    let elsewhere = connect_with(answering().tasks(), fleet.ports[other], "ann").await;
    let result = soon(elsewhere.follow_task(&id).into_future()).await.unwrap();
    assert_eq!(result.first_text(), Some("ONE TWO"));
    assert_eq!(fleet.take_runs(), [other, other]);
    for _ in 0..3 {
        assert_eq!(ann.get_task(&id).await.unwrap().status, TaskStatus::Completed);
    }
    assert!(matches!(bob.get_task(&id).await.unwrap_err().kind, ErrorKind::Rpc(_)));
    assert_eq!(call(&ann, "long_interview", json!({})).await, "ONE TWO");
    fleet.take_runs();

    let idle = Arc::strong_count(&fleet.runs);
    let id = start("endless").await;
    until(async || Arc::strong_count(&fleet.runs) > idle).await;
    let other = (fleet.take_runs()[0] + 1) % 3;
    let elsewhere = connect_with(answering().tasks(), fleet.ports[other], "ann").await;
    elsewhere.cancel_task(&id).await.unwrap();
    until(async || Arc::strong_count(&fleet.runs) == idle).await;
    assert_eq!(ann.get_task(&id).await.unwrap().status, TaskStatus::Cancelled);
}

#[tokio::test]
#[ignore = "needs redis-server and nginx"]
async fn a_sticky_session_gives_input_hears_every_replica_and_starts_anew_without_its_own() {
    let fleet = Fleet::start(|it| it).await;
    let nginx = Nginx::start(fleet.ports, true).await;
    let client = connect_with(answering().era(Era::Legacy), nginx.program.port, "ann").await;
    let mut watch = client.watch(Filter::new().resource("note://all")).await.unwrap();
    assert_eq!(call(&client, "interview", json!({})).await, "ONE TWO");
    let runs = fleet.take_runs();
    let home = runs[0];
    assert_eq!(runs, [home; 3]);
    for (n, server) in fleet.servers.iter().enumerate() {
        server.publish(note(n));
        assert_eq!(next(&mut watch).await, Update::Changed(note(n)));
    }

    fleet.servers[home].shutdown().await;
    assert_eq!(next(&mut watch).await, Update::Resync);
    assert_eq!(call(&client, "interview", json!({})).await, "ONE TWO");
    assert!(!fleet.take_runs().contains(&home));
}

#[tokio::test]
#[ignore = "needs redis-server and nginx"]
async fn without_sessions_any_replica_serves_a_legacy_call_but_none_can_ask_for_input() {
    let fleet = Fleet::start(|it| it.configure(|config| config.sessions = false)).await;
    let nginx = Nginx::start(fleet.ports, false).await;
    let client = connect_with(answering().era(Era::Legacy), nginx.program.port, "ann").await;
    for text in ["a", "b", "c"] {
        assert_eq!(call(&client, "echo", json!({"text": text})).await, text);
    }
    let (tell, told) = std::sync::mpsc::channel();
    let steps = client.call_tool("progress", json!({"steps": 2, "ms": 1}));
    steps.on_progress(move |step| tell.send(step.progress).unwrap()).await.unwrap();
    assert_eq!(told.try_iter().collect::<Vec<_>>(), [1.0, 2.0]);

    for _ in 0..3 {
        let error = soon(client.call_tool("interview", ()).into_future()).await.unwrap_err();
        assert!(matches!(error.kind, ErrorKind::Rpc(_)), "{error}");
    }
    let mut runs = fleet.take_runs();
    runs.sort_unstable();
    assert_eq!(runs, [0, 1, 2]);
    let watch = client.watch(Filter::new().tools().resource("note://all")).await.unwrap();
    assert_eq!(*watch.honored(), Filter::new());
    assert!(fleet.servers.iter().all(|server| server.stats().hub.sessions == 0));
}
