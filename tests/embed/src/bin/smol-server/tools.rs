//! The application: a counter in a `Cell`, which no other thread could share.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use mcp_proto::model::{
    Change, Progress, ReadResourceResult, Resource, ResourceContents, ServerCapabilities, Tool,
};
use mcp_proto::server::{
    Catalog, CatalogError, ConnectionId, EndpointEvent, Event, Reply, Request, Routed,
};
use mcp_proto::wire::Json;
use serde_json::json;
use smol::{Timer, channel::Sender};

use crate::Mail;

const VALUE: &str = "counter://value";

/// A request, and the way to say more about it than its reply.
pub(crate) struct Context {
    pub(crate) connection: ConnectionId,
    pub(crate) request: Request,
    pub(crate) post: Sender<Mail>,
}

impl Context {
    async fn progress(&self, progress: Progress) {
        let event = Event::progress(self.request.dispatch(), progress);
        _ = self.post.send(Mail::Event(EndpointEvent::on(self.connection, event))).await;
    }

    async fn publish(&self, change: Change) {
        _ = self.post.send(Mail::Event(EndpointEvent::publish(change))).await;
    }
}

enum Entry {
    Count,
    Counting,
    Value,
}

pub(crate) struct Tools {
    catalog: Catalog<Entry>,
    /// Each running `count` holds a clone.
    value: Rc<Cell<u64>>,
}

impl Tools {
    pub(crate) fn new(capabilities: &mut ServerCapabilities) -> Result<Self, CatalogError> {
        let number = json!({"type": "integer", "minimum": 0});
        let properties = json!({"steps": number, "ms": number});
        let count =
            json!({"type": "object", "properties": properties, "required": ["steps", "ms"]});
        let mut catalog = Catalog::new();
        catalog.insert(Tool::new("count", count), Entry::Count)?;
        catalog.insert(Tool::new("counting", json!({"type": "object"})), Entry::Counting)?;
        catalog.insert(Resource::new(VALUE, "value"), Entry::Value)?;
        catalog.declare(capabilities);
        Ok(Self { catalog, value: Rc::default() })
    }

    pub(crate) async fn answer(&self, cx: Context) -> Reply {
        match self.catalog.route(&cx.request, |_| true) {
            Routed::Tool { payload: Entry::Count, arguments, .. } => {
                count(self.value.clone(), &arguments, &cx).await
            }
            Routed::Tool { payload: Entry::Counting, .. } => {
                Reply::text(&(Rc::strong_count(&self.value) - 1).to_string())
            }
            Routed::Resource { payload: Entry::Value, uri, .. } => {
                let contents = ResourceContents::text(uri, self.value.get().to_string());
                Reply::encode(&ReadResourceResult::new([contents]))
            }
            other => other.into_reply(),
        }
    }
}

/// Adds one to the counter every `ms` milliseconds, `steps` times.
async fn count(value: Rc<Cell<u64>>, arguments: &Json, cx: &Context) -> Reply {
    let number = |name| arguments.to_object()?.field::<u32>(name).ok()?;
    let (Some(steps), Some(ms)) = (number("steps"), number("ms")) else {
        return Reply::tool_error("`steps` and `ms` must be whole numbers");
    };
    for step in 1..=steps {
        Timer::after(Duration::from_millis(ms.into())).await;
        value.set(value.get() + 1);
        cx.publish(Change::updated(VALUE)).await;
        cx.progress(Progress::new(step).total(steps)).await;
    }
    Reply::text(&value.get().to_string())
}
