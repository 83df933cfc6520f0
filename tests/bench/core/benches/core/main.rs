//! What one operation costs the state machines, at a usual size and at ten times that size.
//!
//! Each function in `server` and `client` builds a state and returns one operation on it. The
//! operation leaves the state as large as it found it, and checks that it had its effect.

mod client;
mod driven;
mod server;

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode};
use nix::time::ClockId;

use crate::driven::Recording::{Off, On};

const SMALL: usize = 64;
const LARGE: usize = 64 << 10;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
        .nresamples(10_000)
        .configure_from_args();
    let c = &mut criterion;

    bench(c, "server/http_call/bytes", &[SMALL, LARGE, 10 * LARGE], |bytes| {
        server::http_call(bytes, 1, Off)
    });
    bench(c, "server/http_call/tools", &[100, 1000], |tools| server::http_call(SMALL, tools, Off));
    bench(c, "server/list/tools", &[100, 1000], server::list);
    bench(c, "server/pipe_call/in_flight", &[100, 1000], |calls| server::pipe_call(calls, Off));
    bench(c, "server/session_call/in_flight", &[100, 1000], |calls| server::session_call(1, calls));
    bench(c, "server/session_call/sessions", &[1000, 10_000], |all| server::session_call(all, 1));
    bench(c, "server/open_and_end/sessions", &[1000, 10_000], server::open_and_end_session);
    bench(c, "server/listen_and_leave/listeners", &[1000, 10_000], server::listen_and_leave);
    bench(c, "server/publish_to_10/listeners", &[1000, 10_000], |all| server::publish(10, all));
    bench(c, "server/publish_among_10000/matching", &[100, 1000], |n| server::publish(n, 10_000));

    bench(c, "client/pipe_call/bytes", &[SMALL, LARGE, 10 * LARGE], |bytes| {
        client::pipe_call(bytes, 1, Off)
    });
    bench(c, "client/pipe_call/in_flight", &[100, 1000], |n| client::pipe_call(SMALL, n, Off));
    bench(c, "client/http_call/in_flight", &[100, 1000], |calls| client::http_call(1, calls));
    bench(c, "client/http_call/tools", &[100, 1000], |tools| client::http_call(tools, 1));
    bench(c, "client/cache_hit/entries", &[1000, 10_000], client::cache_hit);
    bench(c, "client/change_and_reread/entries", &[1000, 10_000], client::change_and_reread);
    bench(c, "client/update/subscriptions", &[100, 1000], client::update);

    // Each of these has its twin above, with recording off.
    bench(c, "recorded/server/http_call/bytes", &[SMALL, LARGE], |n| server::http_call(n, 1, On));
    bench(c, "recorded/server/pipe_call/in_flight", &[100], |calls| server::pipe_call(calls, On));
    bench(c, "recorded/client/pipe_call/bytes", &[SMALL], |bytes| client::pipe_call(bytes, 1, On));

    criterion.final_summary();
}

/// Measures the thread's CPU time, which other work on the machine disturbs less than the clock's.
fn bench<F: FnMut()>(c: &mut Criterion, name: &str, sizes: &[usize], build: impl Fn(usize) -> F) {
    let cpu_time = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let mut group = c.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    for &size in sizes {
        // Built on first use, so that a benchmark which is filtered out costs nothing.
        let mut operation = None;
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            let operation = operation.get_or_insert_with(|| build(size));
            bencher.iter_custom(|iterations| {
                let start = cpu_time();
                (0..iterations).for_each(|_| operation());
                cpu_time() - start
            });
        });
    }
}
