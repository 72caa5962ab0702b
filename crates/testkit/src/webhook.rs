//! A real admission webhook, which a control plane calls for each new pod and Deployment.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{Method, Request, Response, header};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::gateways::acceptor;
use crate::{ControlPlane, Port, User, eventually};

/// What a webhook does with a pod.
#[derive(Clone)]
pub enum Admission {
    /// Applies a JSON patch.
    Patch(Value),
    /// With this message.
    Deny(String),
    Hang,
}

struct Shared {
    admission: Mutex<Admission>,
    deployment_patch: Mutex<Value>,
    /// About pods.
    calls: AtomicUsize,
}

/// It stops when it is dropped, and the control plane then admits no pod.
pub struct Webhook {
    shared: Arc<Shared>,
    _port: Port,
    _server: JoinSet<()>,
}

impl Webhook {
    /// Returns once the control plane calls it. It changes nothing at first.
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let (port, tls) = (Port::free()?, acceptor(plane)?);
        let admission = Mutex::new(Admission::Patch(json!([])));
        let shared = Arc::new(Shared {
            admission,
            deployment_patch: json!([]).into(),
            calls: AtomicUsize::new(0),
        });
        let (listener, mut server) = (TcpListener::bind(port.to_string()).await?, JoinSet::new());
        let state = Arc::clone(&shared);
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, state) = (tls.clone(), Arc::clone(&state));
                connections.spawn(async move {
                    let stream = TokioIo::new(tls.accept(stream).await?);
                    let service = service_fn(|request| review(request, &state));
                    anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
                });
            }
        });

        let cluster = &plane.kubeconfig(User::Admin)?["clusters"][0]["cluster"];
        let configuration = json!({"metadata": {"name": "stand-in"}, "webhooks": [{
            "name": "stand-in.berth.dev",
            "clientConfig": {"url": format!("https://{port}"), "caBundle": cluster["certificate-authority-data"]},
            "rules": [{"apiGroups": ["", "apps"], "apiVersions": ["v1"], "resources": ["pods", "deployments"], "operations": ["CREATE"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }]});
        let path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
        plane.request(Method::POST, path, configuration).await?;
        let webhook = Self { shared, _port: port, _server: server };
        let pod = json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        eventually(async || {
            let path = "/api/v1/namespaces/default/pods?dryRun=All";
            plane.request(Method::POST, path, pod.clone()).await?;
            ensure!(webhook.calls() > 0, "the webhook is not called yet");
            Ok(())
        })
        .await?;
        Ok(webhook)
    }

    pub fn set(&self, admission: Admission) {
        *self.shared.admission.lock().unwrap_or_else(PoisonError::into_inner) = admission;
    }

    pub fn patch_deployments(&self, patch: Value) {
        *self.shared.deployment_patch.lock().unwrap_or_else(PoisonError::into_inner) = patch;
    }

    pub fn calls(&self) -> usize {
        self.shared.calls.load(Ordering::Relaxed)
    }
}

async fn review(request: Request<Incoming>, shared: &Shared) -> Result<Response<Body>> {
    let body = to_bytes(Body::new(request.into_body()), usize::MAX).await?;
    let asked: Value = serde_json::from_slice(&body)?;
    let admission = if asked["request"]["kind"]["kind"] == "Pod" {
        shared.calls.fetch_add(1, Ordering::Relaxed);
        shared.admission.lock().unwrap_or_else(PoisonError::into_inner).clone()
    } else {
        let patch = shared.deployment_patch.lock().unwrap_or_else(PoisonError::into_inner);
        Admission::Patch(patch.clone())
    };
    let mut response = match admission {
        Admission::Patch(patch) => {
            let patch = STANDARD.encode(patch.to_string());
            json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
        }
        Admission::Deny(message) => json!({"allowed": false, "status": {"message": message}}),
        Admission::Hang => std::future::pending().await,
    };
    response["uid"] = asked["request"]["uid"].clone();
    let answer =
        json!({"apiVersion": asked["apiVersion"], "kind": asked["kind"], "response": response});
    let head = Response::builder().header(header::CONTENT_TYPE, "application/json");
    head.body(answer.to_string().into()).context("cannot answer")
}
