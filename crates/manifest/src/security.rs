//! Compares a pod with the Pod Security Standards, as Kubernetes 1.34 has them.
//!
//! It only leads to a warning, since a cluster may exempt the pod or pin an older version. So a
//! field of the wrong type is passed over, and left to the API server.

use berth_model::demand::SecurityBreaches;

use crate::node::Node;

const BASELINE_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
const SAFE_SYSCTLS: &str = "kernel.shm_rmid_forced net.ipv4.ip_local_port_range \
    net.ipv4.ip_local_reserved_ports net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range \
    net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes \
    net.ipv4.tcp_keepalive_time net.ipv4.tcp_rmem net.ipv4.tcp_syncookies net.ipv4.tcp_wmem";
const SELINUX_TYPES: &str = "container_t container_engine_t container_init_t container_kvm_t";
const RESTRICTED_VOLUME_FIELDS: &str = "name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret";
const CONFINING_PROFILES: &str = "RuntimeDefault Localhost";

fn is_among(value: &Node, words: &str) -> bool {
    words.split(' ').any(|word| *value == word)
}

fn is_given(value: &Node) -> bool {
    !value.is_null() && *value != ""
}

fn is_on(value: &Node) -> bool {
    value.as_bool() == Some(true)
}

fn first_of<const N: usize>(controls: [(bool, &str); N]) -> Option<String> {
    controls.into_iter().find(|(is_broken, _)| *is_broken).map(|(_, words)| words.into())
}

struct Pod<'a> {
    template: &'a Node,
    spec: &'a Node,
}

/// `template` has the pod's `metadata` and `spec`. Unless it `is_whole`, an operator adds to it.
pub(crate) fn breaches(template: &Node, is_whole: bool) -> SecurityBreaches {
    let pod = Pod { template, spec: &template["spec"] };
    let baseline = pod.against_baseline();
    let unseen = (!is_whole).then(|| "gets its security context from its operator".into());
    let restricted = baseline.clone().or(unseen).or_else(|| pod.against_restricted());
    SecurityBreaches { baseline, restricted }
}

impl Pod<'_> {
    fn containers(&self) -> impl Iterator<Item = &Node> {
        self.spec["initContainers"].items().iter().chain(self.spec["containers"].items())
    }

    /// Whether the pod's security context, or a container's, is like that.
    fn any_context(&self, is_wanted: impl Fn(&Node) -> bool) -> bool {
        self.containers().chain([self.spec]).any(|it| is_wanted(&it["securityContext"]))
    }

    fn adds_capability_outside(&self, allowed: &str) -> bool {
        self.any_context(|it| {
            it["capabilities"]["add"].items().iter().any(|name| !is_among(name, allowed))
        })
    }

    fn against_baseline(&self) -> Option<String> {
        let spec = self.spec;
        let mut ports = self.containers().flat_map(|it| it["ports"].items());
        let has_host_port =
            ports.any(|it| it["hostPort"].as_number().is_some_and(|n| *n != 0.into()));
        let mut annotations = self.template["metadata"]["annotations"].entries().iter();
        let is_unconfined = annotations.any(|(key, value)| {
            key.starts_with("container.apparmor.security.beta.kubernetes.io/")
                && *value == "unconfined"
        }) || self.any_context(|it| {
            it["appArmorProfile"]["type"] == "Unconfined"
                || it["seccompProfile"]["type"] == "Unconfined"
        });
        let has_own_selinux = self.any_context(|it| {
            let options = &it["seLinuxOptions"];
            (is_given(&options["type"]) && !is_among(&options["type"], SELINUX_TYPES))
                || is_given(&options["user"])
                || is_given(&options["role"])
        });
        let mut handlers = self.containers().flat_map(|it| {
            let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|key| &it[key]);
            probes.into_iter().chain(["postStart", "preStop"].map(|key| &it["lifecycle"][key]))
        });
        let names_host = handlers
            .any(|it| is_given(&it["httpGet"]["host"]) || is_given(&it["tcpSocket"]["host"]));
        let is_privileged = self.any_context(|it| {
            is_on(&it["privileged"]) || is_on(&it["windowsOptions"]["hostProcess"])
        });
        let mut sysctls = spec["securityContext"]["sysctls"].items().iter();
        first_of([
            (is_on(&spec["hostNetwork"]), "sets hostNetwork"),
            (is_on(&spec["hostPID"]), "sets hostPID"),
            (is_on(&spec["hostIPC"]), "sets hostIPC"),
            (is_privileged, "is privileged"),
            (self.adds_capability_outside(BASELINE_CAPABILITIES), "adds a capability"),
            (
                spec["volumes"].items().iter().any(|it| it["hostPath"].is_map()),
                "has a hostPath volume",
            ),
            (has_host_port, "has a hostPort"),
            (is_unconfined, "has an unconfined AppArmor or seccomp profile"),
            (has_own_selinux, "sets seLinuxOptions"),
            (self.any_context(|it| it["procMount"] == "Unmasked"), "unmasks /proc"),
            (sysctls.any(|it| !is_among(&it["name"], SAFE_SYSCTLS)), "sets an unsafe sysctl"),
            (names_host, "has a probe or a hook that names a host"),
        ])
    }

    fn against_restricted(&self) -> Option<String> {
        let of_pod = &self.spec["securityContext"];
        let lacks = |is_met: &dyn Fn(&Node) -> bool| {
            self.containers().any(|it| !is_met(&it["securityContext"]))
        };
        let inherited = |context: &Node, key| {
            if context[key].is_null() { of_pod[key].clone() } else { context[key].clone() }
        };
        let mut fields = self.spec["volumes"].items().iter().flat_map(Node::entries);
        let has_other_volume = fields.any(|(key, value)| {
            !value.is_null() && !RESTRICTED_VOLUME_FIELDS.split(' ').any(|it| it == &**key)
        });
        let may_be_root = of_pod["runAsNonRoot"].as_bool() == Some(false)
            || lacks(&|it| is_on(&inherited(it, "runAsNonRoot")));
        let is_root = self.any_context(|it| it["runAsUser"].as_number() == Some(&0.into()));
        let is_linux = self.spec["os"]["name"] != "windows";
        let may_escalate = lacks(&|it| it["allowPrivilegeEscalation"].as_bool() == Some(false));
        let keeps_capabilities = self.adds_capability_outside("NET_BIND_SERVICE")
            || lacks(&|it| it["capabilities"]["drop"].items().iter().any(|name| *name == "ALL"));
        let lacks_seccomp =
            lacks(&|it| is_among(&inherited(it, "seccompProfile")["type"], CONFINING_PROFILES));
        first_of([
            (has_other_volume, "has a volume of a type that is not allowed"),
            (may_be_root, "does not set runAsNonRoot"),
            (is_root, "runs as user 0"),
            (is_linux && may_escalate, "does not turn allowPrivilegeEscalation off"),
            (is_linux && keeps_capabilities, "does not drop ALL capabilities"),
            (is_linux && lacks_seccomp, "has no seccompProfile"),
        ])
    }
}
