//! The blocking server and client, with each other and with peers written out by hand.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const SERVER: &str = env!("CARGO_BIN_EXE_stdio-server");

/// The client's result, or its complaint.
fn call(tool: &str, arguments: Value, server: &[&str]) -> Result<Value, String> {
    let mut client = Command::new(env!("CARGO_BIN_EXE_stdio-client"));
    let output = client.args([tool, &arguments.to_string()]).args(server).output().unwrap();
    match output.status.success() {
        true => Ok(serde_json::from_slice(&output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

fn request(id: u64, method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

/// Sends each line and waits for one in return, and then ends the input and takes the rest.
fn converse(lines: &[String]) -> Vec<Value> {
    let mut command = Command::new(SERVER);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let output = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut output = output.map(|line| serde_json::from_str(&line.unwrap()).unwrap());
    let mut input = server.stdin.take().unwrap();
    let mut heard = Vec::new();
    for line in lines {
        writeln!(input, "{line}").unwrap();
        heard.extend(output.next());
    }
    drop(input);
    heard.extend(output);
    assert!(server.wait().unwrap().success());
    heard
}

#[test]
fn the_client_calls_the_server() {
    let result = call("add", json!({"a": i64::MAX, "b": 2}), &[SERVER]).unwrap();
    assert_eq!(result["content"], json!([{"type": "text", "text": "9223372036854775809"}]));
    assert_eq!(call("add", json!({"a": 1}), &[SERVER]).unwrap()["isError"], true);
    let error = call("subtract", json!({}), &[SERVER]).unwrap_err();
    assert!(error.contains("Unknown tool: subtract"), "{error}");
}

#[test]
fn the_client_reports_a_server_that_cannot_start() {
    let error = call("add", json!({}), &["./no-such-server"]).unwrap_err();
    assert!(error.contains("os error 2"), "{error}");
}

#[cfg(unix)]
#[test]
fn the_client_reports_the_status_and_last_words_of_a_server_that_exits() {
    let error = call("add", json!({}), &["sh", "-c", "echo no licence >&2; exit 3"]).unwrap_err();
    assert!(error.contains("(exit status: 3): no licence"), "{error}");
}

#[cfg(unix)]
#[test]
fn the_client_falls_back_for_a_server_that_ignores_its_probe() {
    let script = r#"read -r probe; exec "$0""#;
    let result = call("add", json!({"a": 1, "b": 2}), &["sh", "-c", script, SERVER]).unwrap();
    // No `resultType`: this is the legacy era.
    assert_eq!(result, json!({"content": [{"type": "text", "text": "3"}]}));
}

#[test]
fn the_server_carries_on_after_a_broken_line_and_ends_a_listen_with_its_input() {
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let heard = converse(&[
        request(1, "subscriptions/listen", filter).to_string(),
        "{".into(),
        request(2, "tools/list", json!({})).to_string(),
    ]);
    let [acknowledged, broken, list, ended] = &heard[..] else { panic!("{heard:?}") };
    assert_eq!(acknowledged["method"], "notifications/subscriptions/acknowledged");
    assert_eq!(broken["error"]["code"], -32700);
    assert_eq!(list["result"]["tools"][0]["name"], "add");
    assert_eq!((&ended["id"], &ended["result"]["resultType"]), (&json!(1), &json!("complete")));
}

#[test]
fn the_server_answers_every_request_of_a_burst() {
    let add = |n| request(n, "tools/call", json!({"name": "add", "arguments": {"a": n, "b": 1}}));
    let burst: Vec<_> = (0..100).map(|n| add(n).to_string()).collect();
    let heard = converse(&[burst.join("\n")]);
    let sums = heard.iter().map(|reply| reply["result"]["content"][0]["text"].as_str().unwrap());
    assert!(sums.eq((1..=100).map(|n| n.to_string())), "{heard:?}");
}
