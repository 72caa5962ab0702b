//! Text is read as kubectl reads it, within limits, and refused with its place.

#![allow(clippy::unwrap_used, reason = "a test's own functions may fail it")]

use berth_manifest::{MAX_BYTES, Reader, objects};
use serde_json::{Value, json};

const HEAD: &str = "apiVersion: v1\nkind: Thing\n";

fn places(text: &str) -> Vec<(String, usize, usize)> {
    let found = objects(text).unwrap();
    found.iter().map(|o| (format!("{}/{}", o.kind, o.name), o.document, o.line)).collect()
}

fn read(yaml: &str) -> Value {
    objects(&format!("{HEAD}{yaml}")).unwrap().remove(0).value["x"].take()
}

fn refusal(text: &str) -> String {
    objects(text).unwrap_err().to_string()
}

#[test]
fn each_object_has_its_document_and_line() {
    let text = "\u{feff}---\n# Source: a.yaml\napiVersion: v1\nkind: A\nmetadata: {name: a}\n---\n\
                # Source: empty.yaml\n--- # last\napiVersion: v1\nkind: B\n...\n---\n";
    let expected = [("A/a".to_owned(), 1, 3), ("B/".to_owned(), 3, 9)];
    assert_eq!(places(text), expected);
    assert_eq!(places(&text.replace('\n', "\r\n")), expected);
}

#[test]
fn json_objects_may_follow_one_another() {
    let text = "{\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"A\"\n}\n\
                {\"apiVersion\":\"v1\",\"kind\":\"B\"}{\"apiVersion\":\"v1\",\"kind\":\"C\"}\n\
                ---\n{apiVersion: v1, kind: D}";
    let expected = [("A/", 1, 1), ("B/", 2, 5), ("C/", 3, 5), ("D/", 4, 7)];
    assert_eq!(places(text), expected.map(|(name, document, line)| (name.into(), document, line)));
}

#[test]
fn json_keeps_every_value() {
    let long = "k".repeat(2000);
    let value = json!({"apiVersion": "v1", "kind": "A", "<<": [-1, 0.25, u64::MAX, null, "no"],
        long: "\u{7f}\u{85}\u{2028}\u{feff}\u{fffe}\0 # : 😀"});
    for text in [value.to_string(), format!("{value:#}")] {
        assert_eq!(objects(&text).unwrap()[0].value, value);
    }
    let escaped = r#"{"apiVersion":"v1","kind":"A","x":"\ud83d\ude00\/"}"#;
    assert_eq!(objects(escaped).unwrap()[0].value["x"], "😀/");
}

#[test]
fn lists_are_flattened_and_typed_ones_name_their_items() {
    let text = "kind: List\napiVersion: v1\nitems:\n- apiVersion: apps/v1\n  kind: DeploymentList\n  \
                items:\n  - metadata: {name: web}\n- {apiVersion: a.io/v1, kind: AccessList}\n";
    assert_eq!(places(text), [("Deployment/web".into(), 1, 7), ("AccessList/".into(), 1, 8)]);
    assert_eq!(objects(text).unwrap()[0].value["apiVersion"], "apps/v1");
}

#[test]
fn scalars_have_the_types_that_kubectl_gives_them() {
    assert_eq!(
        read("x: [0644, 0o17, 0x1F, -0b11, 1_000, 089, 1e3, 2.0, .5, yes, Off, n, ~, !!int '3']"),
        json!([420, 15, 31, -3, 1000, 89, 1000, 2, 0.5, true, false, false, null, 3])
    );
    assert_eq!(
        read("x: ['0644', 1.2.3, 500m, 2026-01-02, 12:30, yEs, !!str 1, inf, -inf, !!binary aGk=]"),
        json!(["0644", "1.2.3", "500m", "2026-01-02", "12:30", "yEs", "1", "inf", "-inf", "hi"])
    );
    assert_eq!(read("x: {80: a, on: b}"), json!({"80": "a", "true": "b"}));
    assert_eq!(read("x: |\r\n  a\r\n  b"), "a\nb\n");
}

#[test]
fn merges_and_repeated_keys_resolve_as_in_kubectl() {
    let anchors = "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\n";
    assert_eq!(read(&format!("{anchors}x: {{<<: [*a, *b], p: 3}}")), json!({"p":3, "q":1, "r":2}));
    assert_eq!(read(&format!("{anchors}x: {{p: 3, <<: *a}}")), json!({"p": 1, "q": 1}));
    assert_eq!(read("x: 1\nx: 2"), 2);
}

#[test]
fn text_with_no_object_is_refused() {
    for text in ["", "# nothing\n---\n", "{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[]}"] {
        assert_eq!(refusal(text), "holds no Kubernetes object");
    }
    assert_eq!(refusal("apiVersion: v1"), "document 1, line 1, kind: is required");
    assert_eq!(
        refusal("kind: List\nitems:\n- kind: A\n"),
        "document 1, line 3, items[0].apiVersion: is required"
    );
    assert!(refusal("app.yaml").contains("is not a Kubernetes object"));
}

#[test]
fn broken_yaml_is_refused_with_its_place() {
    assert_eq!(
        refusal(&format!("{HEAD}---\n{HEAD}spec:\n  ports:\n  - name: *web\n")),
        "document 2, line 8, spec.ports[0].name: has an alias with no anchor; quote a value that \
         starts with *"
    );
    assert!(refusal(&format!("{HEAD}spec:\n  a: {{{{ .Values.a }}}}\n")).contains("not rendered"));
    assert!(refusal(&format!("{HEAD}spec:\n\ta: 1\n")).contains("tab"));
    assert!(refusal(&format!("```yaml\n{HEAD}```\n")).contains("Markdown"));
    assert!(
        refusal(&HEAD.replace(' ', "\u{a0}").replace("Thing", "A\nspec:")).contains("no-break")
    );
}

#[test]
fn a_refusal_never_quotes_a_secret() {
    for content in [
        "stringData:\n  hunter2: \"hunter2",
        "stringData:\n  key: hunter2: hunter2",
        "stringData:\n  key: *hunter2",
        "stringData:\n  key: !!int hunter2",
        "stringData:\n  key: |\nhunter2: [hunter2",
        "stringData:\n  key: {{hunter2}}",
        "metadata: hunter2",
        "---\nhunter2",
    ] {
        let error = objects(&format!("apiVersion: v1\nkind: Secret\n{content}\n")).unwrap_err();
        assert!(
            error.line.is_some() && !format!("{error} {error:?}").contains("hunter"),
            "{error}"
        );
    }
    let secret = objects("{apiVersion: v1, kind: Secret, data: {key: hunter2}}").unwrap();
    assert!(!format!("{secret:?}").contains("hunter"));
}

#[test]
fn size_depth_and_alias_expansion_are_bounded() {
    assert!(refusal(&"#".repeat((4 << 20) + 1)).contains("the limit is 4 MiB"));
    let too_long = Reader::default().read(&"#".repeat(MAX_BYTES + 1)).err().unwrap();
    assert!(too_long.problem.contains("the limit is 16 MiB"));
    let many = format!("{HEAD}x: [{}]", "{a: 1},".repeat(250_000));
    assert_eq!(refusal(&many), "has over 250000 mappings");
    for opener in ["[", "{\"a\":", "- "] {
        assert!(refusal(&opener.repeat(100_000)).contains("100 levels"), "{opener}");
    }
    let chain = |link: &dyn Fn(usize) -> String, links| {
        let lines: String = (1..links).map(|n| format!("a{n}: &a{n} {}\n", link(n - 1))).collect();
        refusal(&format!("{HEAD}a0: &a0 x\n{lines}"))
    };
    assert!(chain(&|n| format!("[{}]", format!("*a{n},").repeat(9)), 30).contains("expanded"));
    assert!(chain(&|n| format!("[*a{n}]"), 200).contains("100 levels"));
    let wide = format!("{HEAD}a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(1000));
    assert!(refusal(&wide).contains("expanded"));
    assert!(refusal(&format!("{HEAD}a: &a [*a]")).contains("inside its anchor"));
}

#[test]
fn four_mebibytes_of_small_objects_are_read() {
    let one = "---\napiVersion: v1\nkind: Service\nmetadata:\n  name: web\n  labels: &l\n    \
               app: web\nspec:\n  selector: *l\n  ports:\n  - port: 80\n";
    let count = (4 << 20) / one.len();
    assert_eq!(objects(&one.repeat(count)).unwrap().len(), count);
}

#[test]
fn a_short_text_may_not_expand_far_and_a_long_one_is_read_to_the_limit() {
    let nested = format!("{}1{}", "{a: ".repeat(40), "}".repeat(40));
    let links = (1..9).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(3)));
    let bomb = format!("{HEAD}a0: &a0 {nested}\n{}", links.collect::<String>());
    assert!(bomb.len() < 1024 && refusal(&bomb).ends_with("too many times its own size"));

    let field = |n| {
        format!("    f{n:06}:\n      type: string\n      description: {}\n", "word ".repeat(20))
    };
    let fields: String = (0..(MAX_BYTES - 100) / field(0).len()).map(field).collect();
    assert!(Reader::default().read(&format!("{HEAD}spec:\n  properties:\n{fields}")).is_ok());
}
