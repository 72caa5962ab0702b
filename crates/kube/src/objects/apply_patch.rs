//! Keeps a server-side apply's text whole. kube sends JSON, which the server reads as YAML 1.1.

use http::Request;
use http::header::CONTENT_TYPE;
use kube::client::Body;

/// JSON may leave these raw in a string. YAML folds them as line breaks, or refuses them.
fn is_misread(c: char) -> bool {
    matches!(
        c,
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
    )
}

/// Any request but an apply is returned as it is.
pub(super) async fn escaped(request: Request<Body>) -> kube::Result<Request<Body>> {
    if request.headers().get(CONTENT_TYPE).is_none_or(|it| it != "application/apply-patch+yaml") {
        return Ok(request);
    }
    let (head, body) = request.into_parts();
    let json = String::from_utf8(body.collect_bytes().await?.into());
    let json = json.map_err(kube::Error::FromUtf8)?;
    let mut yaml = String::with_capacity(json.len());
    for c in json.chars() {
        if is_misread(c) {
            yaml += &format!("\\u{:04x}", u32::from(c));
        } else {
            yaml.push(c);
        }
    }
    Ok(Request::from_parts(head, yaml.into_bytes().into()))
}
