//! The shipped dashboards against Grafana's types in `tests/grafana`, and rules that types cannot state.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use boon::{Compiler, SchemaIndex, Schemas};
use regex::Regex;
use serde_json::{Value, json};

use super::{items, panels, shipped, shipped_dashboards, shipped_folder};

const GRID_COLUMNS: u64 = 24;
const BUILT_IN_VARIABLES: [&str; 3] = ["__all", "__range", "__rate_interval"];

struct Grafana {
    schemas: Schemas,
    /// By names such as `stat.Options`.
    types: BTreeMap<String, SchemaIndex>,
}

impl Grafana {
    fn load() -> Result<Self> {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        let mut types = BTreeMap::new();
        for file in shipped_folder("tests/grafana")? {
            let Some(module) = file.strip_suffix(".json") else { continue };
            let schema: Value = serde_json::from_str(&shipped(&format!("tests/grafana/{file}"))?)?;
            let url = format!("file:///{file}");
            compiler.add_resource(&url, schema.clone()).map_err(|error| anyhow!("{error:#}"))?;
            for name in schema["properties"].as_object().context("no types")?.keys() {
                let index = compiler.compile(&format!("{url}#/properties/{name}"), &mut schemas);
                types.insert(format!("{module}.{name}"), index.map_err(|it| anyhow!("{it:#}"))?);
            }
        }
        Ok(Self { schemas, types })
    }

    fn validate(&self, name: &str, value: &Value) -> Result<()> {
        let index = self.types.get(name).with_context(|| format!("no schema for {name}"))?;
        self.schemas.validate(value, *index).map_err(|error| anyhow!("{error:#}"))
    }

    fn check(&self, dashboard: &Value) -> Result<()> {
        for panel in panels(dashboard).filter(|panel| panel["type"] != "row") {
            self.check_panel(panel).with_context(|| format!("panel {}", panel["title"]))?;
        }
        self.validate("dashboard.Dashboard", &without_targets(dashboard.clone()))?;
        check_layout(dashboard)?;
        check_references(dashboard)
    }

    /// The dashboard's type leaves options, custom fields and queries to each plugin's own.
    fn check_panel(&self, panel: &Value) -> Result<()> {
        let plugin = panel["type"].as_str().context("no type")?.replace('-', "");
        let options_type = format!("{plugin}.Options");
        ensure!(self.types.contains_key(&options_type), "no schema for {plugin}");
        if let Some(options) = panel.get("options") {
            self.validate(&options_type, options)?;
        }
        let config = &panel["fieldConfig"];
        self.check_fields(&plugin, &config["defaults"])?;
        // An override's value has no type of its own, so it is checked where it would take effect.
        for property in items(&config["overrides"]).flat_map(|it| items(&it["properties"])) {
            let mut fields = config["defaults"].clone();
            let path = property["id"].as_str().context("no id")?.split('.');
            *path.fold(&mut fields, |parent, key| &mut parent[key]) = property["value"].clone();
            self.check_fields(&plugin, &fields)?;
        }
        let mut ids = BTreeSet::new();
        for target in items(&panel["targets"]) {
            self.validate("prometheus.Dataquery", target)?;
            ensure!(ids.insert(target["refId"].as_str()), "two queries have one refId");
        }
        Ok(())
    }

    fn check_fields(&self, plugin: &str, fields: &Value) -> Result<()> {
        self.validate("dashboard.FieldConfig", fields)?;
        let Some(custom) = fields.get("custom") else { return Ok(()) };
        self.validate(&format!("{plugin}.FieldConfig"), custom)
    }
}

/// The dashboard's type has a placeholder for a query, which no real one matches.
fn without_targets(mut parent: Value) -> Value {
    if let Some(fields) = parent.as_object_mut() {
        fields.remove("targets");
    }
    for panel in parent.get_mut("panels").and_then(Value::as_array_mut).into_iter().flatten() {
        *panel = without_targets(panel.take());
    }
    parent
}

fn check_layout(dashboard: &Value) -> Result<()> {
    let mut ids = BTreeSet::new();
    for panel in panels(dashboard) {
        let id = panel["id"].as_u64().context("a panel has no id")?;
        ensure!(ids.insert(id), "two panels have the id {id}");
    }
    let mut cells = BTreeSet::new();
    for panel in items(&dashboard["panels"]) {
        let (title, position) = (&panel["title"], &panel["gridPos"]);
        let [x, y, w, h] = ["x", "y", "w", "h"]
            .map(|key| position[key].as_u64().with_context(|| format!("{title} has a bad {key}")));
        let (x, y, w, h) = (x?, y?, w?, h?);
        ensure!(w > 0 && h > 0 && x + w <= GRID_COLUMNS, "{title} is off the grid");
        for cell in (x..x + w).flat_map(|x| (y..y + h).map(move |y| (x, y))) {
            ensure!(cells.insert(cell), "{title} overlaps another panel");
        }
    }
    Ok(())
}

fn check_references(dashboard: &Value) -> Result<()> {
    let variables = || items(&dashboard["templating"]["list"]);
    for found in Regex::new(r"\$\{?(\w+)")?.captures_iter(&dashboard.to_string()) {
        let name = &found[1];
        let is_declared = variables().any(|variable| variable["name"] == name);
        ensure!(is_declared || BUILT_IN_VARIABLES.contains(&name), "no variable is called {name}");
    }
    // A fixed uid would work only in a Grafana that was provisioned with it.
    let chosen = json!({"type": "prometheus", "uid": "${datasource}"});
    let askers = panels(dashboard).filter(|panel| panel["type"] != "row");
    for asker in askers.chain(variables().filter(|variable| variable["type"] == "query")) {
        let of_targets = items(&asker["targets"]).filter_map(|target| target.get("datasource"));
        for source in of_targets.chain([&asker["datasource"]]) {
            ensure!(*source == chosen, "{source} is not the chosen data source");
        }
    }
    Ok(())
}

#[test]
fn every_dashboard_matches_grafanas_types() -> Result<()> {
    let (grafana, mut uids) = (Grafana::load()?, BTreeSet::new());
    for (file, dashboard) in shipped_dashboards()? {
        grafana.check(&dashboard).context(file.clone())?;
        let uid = dashboard["uid"].as_str().context("no uid")?;
        assert!(uids.insert(uid.to_owned()), "{file} has another dashboard's uid");
    }
    Ok(())
}

#[test]
fn a_broken_dashboard_is_rejected_for_what_is_wrong_with_it() -> Result<()> {
    let (grafana, dashboards) = (Grafana::load()?, shipped_dashboards()?);
    let fleet = &dashboards["fleet.json"];
    let first = |kind: &str| {
        let index = items(&fleet["panels"]).position(|panel| panel["type"] == kind).unwrap();
        format!("/panels/{index}")
    };
    let (stat, series) = (first("stat"), first("timeseries"));
    let property = format!("{series}/fieldConfig/overrides/0/properties/0/value");
    for (parent, key, value, complaint) in [
        ("", "schemaVersion", json!("39"), "/schemaVersion"),
        ("/templating/list/0", "type", json!("source"), "/templating/list/0/type"),
        (&stat, "titel", json!("Clusters"), "titel"),
        (&stat, "type", json!("singlestat"), "no schema for singlestat"),
        (&format!("{stat}/options"), "graphMode", json!("bars"), "/graphMode"),
        (&format!("{stat}/fieldConfig/defaults"), "min", json!("0"), "/min"),
        (&format!("{series}/fieldConfig/defaults/custom"), "fill", json!(1), "'fill'"),
        (&property, "mode", json!("solid"), "/color/mode"),
        (&format!("{stat}/targets/0"), "format", json!("list"), "/format"),
        (&format!("{stat}/targets/0"), "expr", json!("$zone"), "no variable is called zone"),
        (&format!("{stat}/datasource"), "uid", json!("mine"), "not the chosen data source"),
        (&series, "id", fleet["panels"][0]["id"].clone(), "two panels have the id"),
        (&series, "gridPos", fleet["panels"][0]["gridPos"].clone(), "overlaps"),
        (&format!("{stat}/gridPos"), "w", json!(25), "off the grid"),
    ] {
        let mut broken = fleet.clone();
        broken.pointer_mut(parent).context(parent.to_owned())?[key] = value;
        let error = grafana.check(&broken).err().with_context(|| format!("{key} passed"))?;
        assert!(format!("{error:#}").contains(complaint), "{parent}/{key}: {error:#}");
    }
    Ok(())
}
