//! Judges one call by its RPC's rule.

use berth_model::environment::OPERATION_KINDS;
use berth_model::operation::OperationKind;
use berth_model::{ClusterName, Error, Namespace, Reason, TenantName, listed, quote};
use prost_reflect::{DynamicMessage, MessageDescriptor, MethodDescriptor, Value};

use crate::fields::{keys, set_text, text, texts, value};
use crate::grant::{Axis, Grant, Role, Scope};

/// How to tell which tenant, or which cluster, a call is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Locate {
    /// It is not about one, so a caller that is limited to some may not make it.
    Never,
    /// It shows and changes nothing of anybody's, or its handler leaves out what is not the caller's.
    Always,
    /// This field names it.
    Named(&'static str),
    /// So does this one, but may be left empty by a caller that has only one.
    Implied(&'static str),
    /// The stored record that the call refers to has it.
    Stored,
}

/// What a call can refer to by id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Record {
    Allocation,
    Decision,
    Operation,
}

/// Whose a stored record is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    pub tenant: Option<TenantName>,
    pub cluster: Option<ClusterName>,
    /// What it does, if it is an operation.
    pub kind: Option<OperationKind>,
}

/// A way in which a call could reach beyond the tenant or cluster that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExtraCheck {
    /// It claims the pods in the namespace that this field names.
    ClaimsPods(&'static str),
    /// It can charge a tenant, whose quota is for the whole fleet.
    ChargesTenant,
    /// `cluster.is_default` takes that place from another cluster.
    TakesDefault,
    /// Its patch can point at the machines in a management cluster.
    PointsElsewhere,
    /// It cancels or repeats an operation, which takes the right to start one like it.
    SteersOperation,
}

/// One line of the table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    pub(crate) role: Role,
    pub(crate) tenant: Locate,
    pub(crate) cluster: Locate,
    /// With the field that holds its id.
    pub(crate) record: Option<(Record, &'static str)>,
    pub(crate) extra_check: Option<ExtraCheck>,
    pub(crate) is_audited: bool,
    pub(crate) needs_leader: bool,
}

/// An RPC that has a rule.
#[derive(Debug)]
pub struct Rpc {
    pub(crate) rule: Rule,
    pub(crate) method: MethodDescriptor,
}

fn denied(problem: String) -> Error {
    Error::new(Reason::PermissionDenied, problem)
}

fn outside(what: impl std::fmt::Display, scope: &Scope) -> Error {
    denied(format!("{what}, and this token is limited to {scope}"))
}

impl Rpc {
    /// Its name, without the service's.
    pub fn name(&self) -> &str {
        self.method.name()
    }

    pub fn input(&self) -> MessageDescriptor {
        self.method.input()
    }

    pub fn output(&self) -> MessageDescriptor {
        self.method.output()
    }

    /// The least role that may call it.
    pub fn role(&self) -> Role {
        self.rule.role
    }

    /// Whether it answers with a stream.
    pub fn is_watch(&self) -> bool {
        self.method.is_server_streaming()
    }

    pub fn is_audited(&self) -> bool {
        self.rule.is_audited
    }

    /// Whether a replica that does not lead must forward its calls.
    pub fn needs_leader(&self) -> bool {
        self.rule.needs_leader
    }

    fn find(&self, axis: Axis) -> Locate {
        match axis {
            Axis::Tenant => self.rule.tenant,
            Axis::Cluster => self.rule.cluster,
        }
    }

    /// Refuses a caller that may make no call of this RPC, whatever the request.
    pub fn admit(&self, grant: &Grant) -> Result<(), Error> {
        self.require(self.rule.role, grant)?;
        match &grant.scope {
            Some(scope) if self.find(scope.axis) == Locate::Never => {
                Err(outside(format_args!("{} is not about one {}", self.name(), scope.axis), scope))
            }
            _ => Ok(()),
        }
    }

    fn require(&self, role: Role, grant: &Grant) -> Result<(), Error> {
        if grant.role >= role {
            return Ok(());
        }
        let (name, has) = (self.name(), grant.role);
        Err(denied(format!("{name} needs the role {role}, and this token has the role {has}")))
    }

    /// Whether [`Self::admit`] is not enough, and the request must pass [`Self::check`].
    pub fn depends_on_request(&self, grant: &Grant) -> bool {
        let is_steering = self.rule.extra_check == Some(ExtraCheck::SteersOperation);
        grant.scope.as_ref().is_some_and(|scope| self.find(scope.axis) != Locate::Always)
            || (is_steering && grant.role < Role::Admin)
    }

    /// The stored record that a request refers to, with its id as the caller wrote it.
    pub fn reference(&self, request: &DynamicMessage) -> Option<(Record, String)> {
        let (record, field) = self.rule.record?;
        Some((record, text(request, field))).filter(|(_, id)| !id.is_empty())
    }

    /// The tenant and the cluster that a request is about. `stored` is its reference's owner.
    pub fn subject(&self, request: &DynamicMessage, stored: Option<&Owner>) -> Owner {
        let named = |axis| match self.find(axis) {
            Locate::Named(field) | Locate::Implied(field) => text(request, field),
            _ => String::new(),
        };
        stored.cloned().unwrap_or_else(|| Owner {
            tenant: named(Axis::Tenant).parse().ok(),
            cluster: named(Axis::Cluster).parse().ok(),
            kind: None,
        })
    }

    /// Refuses a request that reaches beyond the grant, and narrows one that leaves its tenant or
    /// cluster open. `stored` is the owner of its [`Self::reference`].
    pub fn check(
        &self,
        grant: &Grant,
        request: &mut DynamicMessage,
        stored: Option<&Owner>,
    ) -> Result<(), Error> {
        self.admit(grant)?;
        if let Some(scope) = &grant.scope {
            self.check_scope(scope, request, stored)?;
        }
        match (self.rule.extra_check, &grant.scope) {
            (Some(ExtraCheck::SteersOperation), _) => self.check_steering(grant, stored),
            (Some(ExtraCheck::ChargesTenant), Some(scope)) if names_tenant(request) => {
                Err(outside("a tenant's quota is for the whole fleet", scope))
            }
            (Some(ExtraCheck::ClaimsPods(_)), Some(scope)) if skips_fit(request) => {
                Err(outside("current_clusters are taken with no check of fit or quota", scope))
            }
            (Some(ExtraCheck::TakesDefault), Some(scope)) if sets_default(request) => {
                Err(outside("is_default changes the fleet's default", scope))
            }
            (Some(ExtraCheck::PointsElsewhere), Some(scope)) if sets_cluster_api(request) => {
                Err(outside("clusterApi reaches into a management cluster", scope))
            }
            _ => Ok(()),
        }
    }

    fn check_scope(
        &self,
        scope: &Scope,
        request: &mut DynamicMessage,
        stored: Option<&Owner>,
    ) -> Result<(), Error> {
        let (axis, reference) = (scope.axis, self.reference(request));
        if let Some((record, id)) = &reference {
            let owner = stored.and_then(|owner| match axis {
                Axis::Tenant => owner.tenant.as_ref().map(TenantName::as_str),
                Axis::Cluster => owner.cluster.as_ref().map(ClusterName::as_str),
            });
            if !owner.is_some_and(|name| scope.names.contains(name)) {
                return Err(denied(format!("{record} {} does not belong to {scope}", quote(id))));
            }
        }
        let (field, is_implied) = match (self.find(axis), self.rule.record) {
            (Locate::Named(field), _) => (field, false),
            (Locate::Implied(field), _) => (field, true),
            (Locate::Stored, Some((_, field))) if reference.is_none() => {
                return Err(Error::invalid(field, "is required"));
            }
            _ => return Ok(()),
        };
        match (text(request, field).as_str(), scope.names.first()) {
            (name, _) if scope.names.contains(name) => Ok(()),
            // A replacement takes its tenant from the allocation that it replaces.
            ("", _) if reference.is_some() => Ok(()),
            ("", Some(only)) if is_implied && scope.names.len() == 1 => {
                set_text(request, field, only)
                    .ok_or_else(|| Error::new(Reason::Internal, format!("cannot set {field}")))
            }
            ("", _) => {
                let names = listed(&scope.names);
                Err(denied(format!("name one of this token's {axis}s: {names}")).at(field))
            }
            (name, _) => {
                Err(outside(format_args!("the call is about the {axis} {}", quote(name)), scope))
            }
        }
    }

    fn check_steering(&self, grant: &Grant, stored: Option<&Owner>) -> Result<(), Error> {
        let operation = stored.ok_or_else(|| Error::invalid("id", "is required"))?;
        let is_of_environment = operation.kind.is_some_and(|kind| OPERATION_KINDS.contains(&kind));
        if !is_of_environment && grant.role < Role::Admin {
            return Err(denied("only an admin may cancel or retry this kind of operation".into()));
        }
        match &grant.scope {
            Some(scope) if scope.axis == Axis::Cluster && operation.tenant.is_some() => {
                Err(outside("the operation is a tenant's", scope))
            }
            _ => Ok(()),
        }
    }

    /// The namespace whose pods the request claims, where the grant must cover every tenant that
    /// has a claim to it. It comes with its field.
    pub fn claimed_namespace(&self, request: &DynamicMessage) -> Option<(Namespace, &'static str)> {
        let Some(ExtraCheck::ClaimsPods(field)) = self.rule.extra_check else { return None };
        Some((text(request, field).parse().ok()?, field))
    }
}

/// Whether `name` has the field `wanted` in it, in any spelling.
fn spells(name: &str, wanted: &str) -> bool {
    name.to_lowercase().replace('_', "").contains(wanted)
}

fn names_tenant(request: &DynamicMessage) -> bool {
    !text(request, "tenant").is_empty()
        || value(request, "tenant_from_namespace") == Some(Value::Bool(true))
}

fn skips_fit(request: &DynamicMessage) -> bool {
    !texts(request, "current_clusters").is_empty() || !text(request, "current_revision").is_empty()
}

fn sets_default(request: &DynamicMessage) -> bool {
    let paths = texts(request, "update_mask.paths");
    value(request, "cluster.is_default") == Some(Value::Bool(true))
        && (paths.is_empty() || paths.iter().any(|path| path == "*" || spells(path, "isdefault")))
}

fn sets_cluster_api(request: &DynamicMessage) -> bool {
    let patch = value(request, "patch");
    let keys = patch.iter().filter_map(Value::as_message).flat_map(keys);
    keys.into_iter().any(|key| spells(&key, "clusterapi"))
}
