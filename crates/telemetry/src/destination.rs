//! Reads those of the standard `OTEL_` variables that the SDK cannot be left to read.
//!
//! The SDK reads the headers, the resource's attributes, the sampler, the export interval and the
//! batch settings. As of 0.33:
//!
//! - It does not read `OTEL_SDK_DISABLED`, the choice of exporter, or any certificate.
//! - It picks the protocol only for an exporter that is given no TLS settings and no HTTP client.
//! - It applies the timeout neither to a gRPC connection attempt nor to an HTTP client that it is
//!   given. So Berth makes the gRPC channel, and the SDK then ignores the endpoint and `INSECURE`.
//! - Over HTTP it accepts endpoints that cannot work, such as `collector:4318`, refuses one that
//!   ends in a newline, and quotes a refused one, password included.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::Uri;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub(super) enum Signal {
    Traces,
    Metrics,
    Logs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Grpc,
    Http,
}

/// Where one signal goes. It has no `Debug`, since it may hold a private key.
pub(super) struct Destination {
    pub(super) protocol: Protocol,
    pub(super) url: Uri,
    pub(super) timeout: Duration,
    /// PEM certificates to trust instead of the system's.
    pub(super) authority: Option<Vec<u8>>,
    /// A PEM certificate, and its key.
    pub(super) identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Destination {
    pub(super) fn is_secure(&self) -> bool {
        self.url.scheme_str() == Some("https")
    }
}

/// A variable that is set.
struct Setting {
    name: String,
    value: String,
}

impl Setting {
    fn file(&self) -> Result<Vec<u8>> {
        let Self { name, value } = self;
        let bytes = std::fs::read(value).with_context(|| format!("{name}: cannot read {value}"))?;
        Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
    }
}

pub(super) struct Variables<F> {
    lookup: F,
    /// The specification has an unknown choice ignored, with a warning. These wait for the log.
    pub(super) warnings: Vec<String>,
}

impl<F: Fn(&str) -> Option<String>> Variables<F> {
    pub(super) fn new(lookup: F) -> Self {
        Self { lookup, warnings: Vec::new() }
    }

    fn get(&self, name: String) -> Option<Setting> {
        let value = (self.lookup)(&name)?.trim().to_owned();
        (!value.is_empty()).then_some(Setting { name, value })
    }

    /// The signal's own option, or else the one for all three.
    fn option(&self, signal: Signal, option: &str) -> Option<Setting> {
        self.get(format!("OTEL_EXPORTER_OTLP_{signal}_{option}"))
            .or_else(|| self.get(format!("OTEL_EXPORTER_OTLP_{option}")))
    }

    fn ignore(&mut self, Setting { name, value }: &Setting, known: &str) {
        let warning = format!("ignoring {name}={value:?}, which is not {known}");
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Unlike in other programs, naming no exporter and no endpoint turns a signal off.
    pub(super) fn destination(&mut self, signal: Signal) -> Result<Option<Destination>> {
        let endpoint = self.option(signal, "ENDPOINT");
        if is_true(self.get("OTEL_SDK_DISABLED".into()))
            || !self.is_chosen(signal).unwrap_or(endpoint.is_some())
        {
            return Ok(None);
        }
        let protocol = self.protocol(signal);
        let url = self.url(signal, protocol, endpoint)?;
        let identity =
            match ["CLIENT_CERTIFICATE", "CLIENT_KEY"].map(|option| self.option(signal, option)) {
                [Some(certificate), Some(key)] => Some((certificate.file()?, key.file()?)),
                [None, None] => None,
                [Some(one), None] | [None, Some(one)] => {
                    bail!("{}: a client certificate and its key go together", one.name)
                }
            };
        let authority = self.option(signal, "CERTIFICATE").map(|path| path.file()).transpose()?;
        Ok(Some(Destination { protocol, url, timeout: self.timeout(signal), authority, identity }))
    }

    fn is_chosen(&mut self, signal: Signal) -> Option<bool> {
        let setting = self.get(format!("OTEL_{signal}_EXPORTER"))?;
        let mut choice = None;
        for exporter in setting.value.to_ascii_lowercase().split(',').map(str::trim) {
            match (exporter, signal) {
                ("otlp", _) => choice = Some(true),
                // These two are always on.
                ("none", _) | ("prometheus", Signal::Metrics) | ("console", Signal::Logs) => {
                    choice = choice.or(Some(false));
                }
                _ => {
                    let unknown = Setting { name: setting.name.clone(), value: exporter.into() };
                    self.ignore(&unknown, "otlp or none");
                }
            }
        }
        choice
    }

    fn protocol(&mut self, signal: Signal) -> Protocol {
        match self.option(signal, "PROTOCOL") {
            Some(given) if given.value.eq_ignore_ascii_case("grpc") => return Protocol::Grpc,
            Some(given) if !given.value.eq_ignore_ascii_case("http/protobuf") => {
                self.ignore(&given, "grpc or http/protobuf");
            }
            _ => {}
        }
        Protocol::Http
    }

    fn timeout(&mut self, signal: Signal) -> Duration {
        let Some(given) = self.option(signal, "TIMEOUT") else { return DEFAULT_TIMEOUT };
        if let Ok(millis @ 1..) = given.value.parse::<u32>() {
            return Duration::from_millis(millis.into());
        }
        self.ignore(&given, "a positive number of milliseconds");
        DEFAULT_TIMEOUT
    }

    /// Its errors do not quote the URL, which may have a password.
    fn url(&self, signal: Signal, protocol: Protocol, endpoint: Option<Setting>) -> Result<Uri> {
        let port = if protocol == Protocol::Grpc { 4317 } else { 4318 };
        let Setting { name, value } = endpoint
            .unwrap_or(Setting { name: String::new(), value: format!("http://localhost:{port}") });
        let url = match protocol {
            Protocol::Grpc if !value.contains("://") => {
                let is_plain = is_true(self.option(signal, "INSECURE"));
                format!("{}://{value}", if is_plain { "http" } else { "https" })
            }
            Protocol::Http if !name.contains(&signal.to_string()) => {
                format!("{}/v1/{}", value.trim_end_matches('/'), signal.to_string().to_lowercase())
            }
            _ => value,
        };
        let url = url.parse::<Uri>().ok();
        let url = url
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
            .with_context(|| format!("{name} is not a URL such as http://collector:{port}"))?;
        ensure!(
            url.authority().is_none_or(|authority| !authority.as_str().contains('@')),
            "{name} has a user or password: send it with OTEL_EXPORTER_OTLP_HEADERS",
        );
        Ok(url)
    }
}

fn is_true(setting: Option<Setting>) -> bool {
    setting.is_some_and(|setting| setting.value.eq_ignore_ascii_case("true"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where traces, metrics and logs go, and the warnings. `*` stands for the options' prefix.
    fn read(settings: &str) -> Result<([String; 3], Vec<String>)> {
        let settings = settings.replace('*', "OTEL_EXPORTER_OTLP_");
        let mut variables = Variables::new(|name: &str| {
            let mut pairs = settings.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        });
        let mut place = |signal| -> Result<String> {
            let found = variables.destination(signal)?;
            Ok(found.map_or("off".into(), |to| format!("{:?} {}", to.protocol, to.url)))
        };
        let places = [place(Signal::Traces)?, place(Signal::Metrics)?, place(Signal::Logs)?];
        Ok((places, variables.warnings))
    }

    #[test]
    fn a_signal_is_exported_where_it_has_an_endpoint_or_an_exporter() {
        let cases = [
            ("", ["off"; 3]),
            ("*ENDPOINT= *PROTOCOL=grpc OTEL_SERVICE_NAME=x", ["off"; 3]),
            ("*ENDPOINT=http://c OTEL_SDK_DISABLED=TRUE", ["off"; 3]),
            (
                "*ENDPOINT=http://c/otlp/ OTEL_METRICS_EXPORTER=prometheus",
                ["Http http://c/otlp/v1/traces", "off", "Http http://c/otlp/v1/logs"],
            ),
            ("*TRACES_ENDPOINT=https://c/mine", ["Http https://c/mine", "off", "off"]),
            (
                "OTEL_LOGS_EXPORTER=console,otlp OTEL_METRICS_EXPORTER=otlp *METRICS_PROTOCOL=grpc",
                ["off", "Grpc http://localhost:4317/", "Http http://localhost:4318/v1/logs"],
            ),
            (
                "*ENDPOINT=c:1 *PROTOCOL=grpc *LOGS_INSECURE=true OTEL_TRACES_EXPORTER=none",
                ["off", "Grpc https://c:1/", "Grpc http://c:1/"],
            ),
        ];
        for (settings, expected) in cases {
            assert_eq!(read(settings).unwrap(), (expected.map(String::from), vec![]), "{settings}");
        }
    }

    #[test]
    fn an_unknown_choice_is_ignored_with_one_warning() {
        let settings =
            "*ENDPOINT=http://c *PROTOCOL=http/json OTEL_TRACES_EXPORTER=zipkin *TIMEOUT=5s";
        let (places, warnings) = read(settings).unwrap();
        assert_eq!((&*places[0], warnings.len()), ("Http http://c/v1/traces", 3), "{warnings:?}");
    }

    #[test]
    fn a_destination_that_cannot_work_is_refused_by_its_variable() {
        for (settings, cause) in [
            ("*ENDPOINT=c:4318", "OTLP_ENDPOINT is not a URL"),
            ("*LOGS_ENDPOINT=ftp://me:s3cret@c", "OTLP_LOGS_ENDPOINT is not a URL"),
            ("*ENDPOINT=http://me:s3cret@c", "has a user or password"),
            ("*ENDPOINT=https://c *CLIENT_KEY=k", "CLIENT_KEY: a client certificate and its key"),
            ("*ENDPOINT=https://c *CERTIFICATE=missing.pem", "CERTIFICATE: cannot read missing"),
        ] {
            let said = format!("{:#}", read(settings).unwrap_err());
            assert!(said.contains(cause) && !said.contains("s3cret"), "{said}");
        }
    }
}
