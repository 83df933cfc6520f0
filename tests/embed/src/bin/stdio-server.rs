//! A server on standard input and output, with one thread and nothing but `std`.

use std::error::Error;
use std::io::{self, BufRead, Write};
use std::{mem, thread};

use mcp_proto::Instant;
use mcp_proto::model::Tool;
use mcp_proto::server::{
    Action, Catalog, Config, ConnectionId, Endpoint, EndpointEvent, Event, Reply, Request, Routed,
};
use mcp_proto::wire::Json;
use serde_json::json;

type Run = fn(&Json) -> Reply;

fn main() -> Result<(), Box<dyn Error>> {
    let mut catalog = Catalog::<Run>::new();
    let properties = json!({"a": {"type": "integer"}, "b": {"type": "integer"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["a", "b"]});
    catalog.insert(Tool::new("add", schema), add)?;

    let mut config = Config::new("calc", "1.0");
    catalog.declare(&mut config.capabilities);
    serve(Endpoint::new(config), |request| match catalog.route(request, |_| true) {
        Routed::Tool { payload: run, arguments, .. } => run(&arguments),
        other => other.into_reply(),
    });
    Ok(())
}

fn add(arguments: &Json) -> Reply {
    let term = |name| arguments.to_object()?.field::<i64>(name).ok()?.map(i128::from);
    match (term("a"), term("b")) {
        (Some(a), Some(b)) => Reply::text(&(a + b).to_string()),
        _ => Reply::tool_error("`a` and `b` must be integers"),
    }
}

fn serve(mut server: Endpoint, answer: impl Fn(&Request) -> Reply) {
    let start = std::time::Instant::now();
    let now = || Instant::from_elapsed(start.elapsed());
    let mut may_read = false;

    server.handle(now(), EndpointEvent::on(ConnectionId(0), Event::open(None)));
    loop {
        let event = match server.poll_action().map(|(_, action)| action) {
            Some(Action::Dispatch(request)) => Event::reply(request.dispatch(), answer(&request)),
            Some(Action::Write(bytes)) => write(&bytes).unwrap_or_else(|_| Event::broken()),
            Some(Action::Read) => {
                may_read = true;
                continue;
            }
            Some(Action::Closed) => return,
            Some(_) => continue,
            // A read blocks, so it waits until nothing else is left to do.
            None if mem::take(&mut may_read) => read().unwrap_or_else(|_| Event::input_ended()),
            None => {
                let Some(deadline) = server.poll_timeout() else { return };
                thread::sleep(deadline - now());
                Event::tick()
            }
        };
        server.handle(now(), EndpointEvent::on(ConnectionId(0), event));
    }
}

fn read() -> io::Result<Event> {
    let mut input = io::stdin().lock();
    let bytes = input.fill_buf()?.to_vec();
    input.consume(bytes.len());
    Ok(if bytes.is_empty() { Event::input_ended() } else { Event::read(bytes) })
}

fn write(bytes: &[u8]) -> io::Result<Event> {
    let mut output = io::stdout().lock();
    output.write_all(bytes)?;
    output.flush()?;
    Ok(Event::written())
}
