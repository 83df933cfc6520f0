//! A server on an in-memory pipe, whose every word the test chooses.

use mcp_tokio::Client;
use mcp_tokio::client::{ClientBuilder, Era};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};

use super::{answer, response, soon};

pub(super) struct Script {
    pipe: BufReader<DuplexStream>,
    /// The request that opened the connection.
    pub(super) handshake: Value,
}

impl Script {
    pub(super) async fn connect(builder: ClientBuilder, era: Era) -> (Client, Self) {
        // So small that every message is cut up, in both directions.
        let (near, far) = duplex(64);
        let mut script = Self { pipe: BufReader::new(far), handshake: Value::Null };
        let (client, ()) = tokio::join!(builder.era(era).connect_stream(near), async {
            script.handshake = script.next().await.unwrap();
            script.send(answer(&script.handshake)).await;
            if era == Era::Legacy {
                script.expect("notifications/initialized").await;
            }
        });
        (client.unwrap(), script)
    }

    /// The client's next message, or `None` once it has closed the pipe.
    pub(super) async fn next(&mut self) -> Option<Value> {
        let mut line = String::new();
        let length = soon(self.pipe.read_line(&mut line)).await.unwrap();
        (length > 0).then(|| serde_json::from_str(&line).unwrap())
    }

    pub(super) async fn expect(&mut self, method: &str) -> Value {
        let message = self.next().await.unwrap();
        assert_eq!(message["method"], method, "{message}");
        message
    }

    pub(super) async fn send(&mut self, message: impl ToString) {
        self.pipe.write_all((message.to_string() + "\n").as_bytes()).await.unwrap();
    }

    /// Awaits `call`, whose one request must have `method` and gets `result`.
    pub(super) async fn serve<T>(
        &mut self,
        call: impl Future<Output = T>,
        method: &str,
        result: Value,
    ) -> (T, Value) {
        tokio::join!(call, async {
            let request = self.expect(method).await;
            self.send(response(&request, result)).await;
            request
        })
    }
}
