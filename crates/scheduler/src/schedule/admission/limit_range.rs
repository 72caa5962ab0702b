//! A namespace's LimitRanges: their defaults, and their bounds on containers, pods and claims.

use std::collections::BTreeMap;

use berth_model::demand::{Demand, PodResources, Requirements};
use berth_model::objects::{Amounts, LimitRange, Limits};
use berth_model::{ComponentName, Quantity, Resource, ResourceName, Resources};

use super::quota::{Share, new_claims};
use crate::schedule::Applicant;

pub(super) fn add_defaults(range: &LimitRange, pod: &mut PodResources, with_requests: bool) {
    let fill = |open: &mut Amounts, defaults: &Amounts| {
        defaults.iter().for_each(|(name, amount)| _ = open.entry(name.clone()).or_insert(*amount));
    };
    for limits in range.on("Container") {
        for container in &mut pod.containers {
            fill(&mut container.resources.limits, &limits.default);
            if with_requests {
                fill(&mut container.resources.requests, &limits.default_request);
            }
        }
    }
}

/// The error is a sentence.
pub(super) fn check_pod(
    ranges: &BTreeMap<&str, &LimitRange>,
    pod: &PodResources,
    component: &ComponentName,
) -> Result<(), String> {
    for (name, range) in ranges {
        let refuse = |what, problem| {
            format!("the LimitRange {name} refuses {what} of {component}: {problem}")
        };
        for limits in range.on("Container") {
            for Requirements { requests, limits: own } in
                pod.containers.iter().map(|it| &it.resources)
            {
                let is_above = |(name, limit): &(&String, &Quantity)| {
                    own.get(*name) == Some(limit)
                        && requests.get(*name).is_some_and(|it| it > *limit)
                };
                if let Some((name, limit)) = limits.default.iter().find(is_above) {
                    let problem = format!(
                        "it requests more {name} than the default limit of {}",
                        shown(name, *limit)
                    );
                    return Err(refuse("a container", problem));
                }
                check(limits, requests, own).map_err(|problem| refuse("a container", problem))?;
            }
        }
        for limits in range.on("Pod") {
            let bare = PodResources { overhead: Amounts::new(), ..pod.clone() };
            let (requests, own) = (bare.requests().to_amounts(), bare.limits().to_amounts());
            check(limits, &requests, &own).map_err(|problem| refuse("the pods", problem))?;
        }
    }
    Ok(())
}

pub(super) fn check_claims<'a>(applicant: Applicant<'a>, demand: &'a Demand) -> Result<(), String> {
    if demand.brought.is_none() {
        return Ok(());
    }
    for namespace in super::quota::namespaces(applicant, demand) {
        for (name, range) in applicant.lookup.policies::<LimitRange>(namespace) {
            for limits in range.on("PersistentVolumeClaim") {
                for (claim, _) in new_claims(applicant, namespace, &Share::all_of(demand)) {
                    let size = claim.spec.requests();
                    check(limits, &size, &size)
                        .map_err(|it| format!("the LimitRange {name} refuses a claim: {it}"))?;
                }
            }
        }
    }
    Ok(())
}

fn check(bounds: &Limits, requests: &Amounts, limits: &Amounts) -> Result<(), String> {
    let given = |name: &String| [requests.get(name), limits.get(name)];
    for (name, min) in &bounds.min {
        let least = given(name).into_iter().flatten().min().filter(|_| requests.contains_key(name));
        if least.is_none_or(|least| least < min) {
            let least = least.map_or_else(|| "none".into(), |it| shown(name, *it));
            return Err(format!("{name} must be at least {}, and is {least}", shown(name, *min)));
        }
    }
    for (name, max) in &bounds.max {
        let most = given(name).into_iter().flatten().max().filter(|_| limits.contains_key(name));
        if most.is_none_or(|most| most > max) {
            let most = most.map_or_else(|| "not limited".into(), |it| shown(name, *it));
            return Err(format!("{name} may be at most {}, and is {most}", shown(name, *max)));
        }
    }
    for (name, ratio) in &bounds.max_limit_request_ratio {
        let [request, limit] = given(name).map(|it| it.map_or(0, |it| it.thousandths()));
        if request == 0 || limit == 0 || limit * 1000 > request.saturating_mul(ratio.thousandths())
        {
            let ratio = ratio.thousandths() as f64 / 1000.0;
            return Err(format!(
                "{name} needs a request, and a limit of at most {ratio} times that"
            ));
        }
    }
    Ok(())
}

fn shown(name: &str, amount: Quantity) -> String {
    let (name, mut resources) = (ResourceName::trusted(name), Resources::default());
    resources.set(&name, amount);
    Resource::named(&name).readable(resources.get(Resource::named(&name)))
}
