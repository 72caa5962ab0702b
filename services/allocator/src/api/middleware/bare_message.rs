//! Reads the request of a Connect call, which is one message with no prefix, and may be JSON. That is
//! done only once the caller is known and admitted, and before the call is forwarded.

use berth_access::Rpc;
use berth_model::Error;
use http_body_util::Full;
use prost::Message;
use prost::bytes::Bytes;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use tokio::sync::Semaphore;
use tonic::Status;
use tonic::body::Body;

use super::{ENCODING, PREFIX, Request, collect, flagged, framed};
use crate::api::status::status;

/// A longer message is converted on another thread.
const QUICK_BYTES: usize = 16 << 10;
/// A decoded message takes many times the memory of its text.
static CONVERTERS: Semaphore = Semaphore::const_new(2);

/// Marks such a request.
#[derive(Clone, Copy)]
pub(crate) struct BareMessage {
    pub(crate) rpc: &'static Rpc,
    pub(crate) is_json: bool,
}

/// Converts a message where that holds up no other call.
pub(crate) async fn in_turn<T: Send + 'static>(
    message: Bytes,
    convert: impl FnOnce(Bytes) -> Result<T, Status> + Send + 'static,
) -> Result<T, Status> {
    if message.len() <= QUICK_BYTES {
        return convert(message);
    }
    let permit = CONVERTERS.acquire().await;
    let converted = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        convert(message)
    });
    converted.await.map_err(|_| Status::internal("the message could not be converted"))?
}

/// serde quotes a string that is in the wrong place, and that may be a kubeconfig.
fn without_text(problem: String) -> String {
    match (problem.split_once("string \""), problem.rsplit_once("\", expected ")) {
        (Some((before, _)), Some((_, after))) => format!("{before}a string, expected {after}"),
        _ => problem,
    }
}

fn from_json(input: MessageDescriptor, bytes: &[u8]) -> Result<DynamicMessage, Error> {
    // It follows a byte order mark, as in a file from PowerShell's `>`.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(Error::invalid("request", "is not UTF-8"));
    }
    // It may be what a failed template left, and must not pass for a request with every default.
    if text.trim().is_empty() {
        return Err(Error::invalid("request", "is empty: for no fields, send {}"));
    }
    let (mut reader, mut track) =
        (serde_json::Deserializer::from_str(&text), serde_path_to_error::Track::new());
    let message = DynamicMessage::deserialize(
        input,
        serde_path_to_error::Deserializer::new(&mut reader, &mut track),
    );
    message.and_then(|message| reader.end().map(|()| message)).map_err(|error| {
        let (path, problem) = (track.path(), without_text(error.to_string()));
        match error.is_data() {
            true if path.iter().len() > 0 => Error::invalid(path, problem),
            true => Error::invalid("request", problem),
            false => Error::invalid("request", format_args!("is not JSON: {problem}")),
        }
    })
}

impl BareMessage {
    /// Gives it the prefix of a gRPC message.
    pub(super) async fn frame(self, request: &mut Request) -> Result<(), Status> {
        let is_compressed = request.headers().get(ENCODING).is_some_and(|it| it != "identity");
        let message = collect(std::mem::take(request.body_mut())).await?;
        *request.body_mut() = Body::new(Full::new(flagged(is_compressed.into(), &message)));
        Ok(())
    }

    /// For one that has been framed and inflated. A fault in it must be found here: in the body of
    /// a forwarded call it would look like a lost leader.
    pub(super) async fn decode(self, request: &mut Request) -> Result<(), Status> {
        let mut message = Bytes::from(collect(std::mem::take(request.body_mut())).await?);
        if self.is_json {
            let convert = move |message: Bytes| {
                let decoded =
                    from_json(self.rpc.input(), message.get(PREFIX..).unwrap_or_default());
                Ok(framed(&decoded.map_err(status)?.encode_to_vec()))
            };
            message = in_turn(message, convert).await?;
        }
        *request.body_mut() = Body::new(Full::new(message));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String, String> {
        let input = berth_access::rpc("/berth.v1.AllocatorService/Allocate").unwrap().input();
        from_json(input, bytes)
            .map(|it| serde_json::to_string(&it).unwrap())
            .map_err(|it| it.to_string())
    }

    #[test]
    fn json_is_read_however_it_was_saved() {
        let text = "\u{feff}{\r\n\"dry_run\": true, \"requestId\": \"é\", \"pool\": null}\r\n";
        let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [text.as_bytes(), &text.as_bytes()[3..], &wide] {
            let read: serde_json::Value = serde_json::from_str(&read(bytes).unwrap()).unwrap();
            assert_eq!(read, serde_json::json!({"dryRun": true, "requestId": "é"}));
        }
    }

    #[test]
    fn bad_json_is_refused_by_its_field_and_quotes_no_text() {
        for (json, start) in [
            (&b"{\"aplication\": \"a\"}"[..], "request: unrecognized field name 'aplication'"),
            (
                b"{\"components\": [{\"requests\": {\"cpu\": 1}}]}",
                "components[0].requests.cpu: invalid type: integer",
            ),
            (b"{\"components\": \"se\\\"cret\"}", "components: invalid type: a string, expected"),
            (b" \n", "request: is empty"),
            (b"{} {}", "request: is not JSON: trailing characters"),
            (b"{\"pool\": ", "request: is not JSON"),
            (b"{\"pool\": \"\xe9\"}", "request: is not UTF-8"),
        ] {
            let said = read(json).unwrap_err();
            assert!(said.starts_with(start) && !said.contains("cret"), "{said}");
        }
    }
}
