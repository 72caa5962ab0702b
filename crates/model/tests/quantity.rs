//! The quantity parser, against Kubernetes' rules and against exact arithmetic.
#![cfg(test)]

use berth_model::{Bytes, Millicores, Quantity, QuantityError};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn parse(text: &str) -> Result<Quantity, QuantityError> {
    text.parse()
}

#[test]
fn every_spelling_has_its_kubernetes_value() {
    let table = [
        ("0", 0, 0),
        ("-0", 0, 0),
        ("+2", 2000, 2),
        ("1.", 1000, 1),
        (".5", 500, 1),
        ("250m", 250, 1),
        ("0.1m", 1, 1),
        ("1500u", 2, 1),
        ("1n", 1, 1),
        ("1k", 1_000_000, 1000),
        ("500G", 500_000_000_000_000, 500_000_000_000),
        ("1.5Gi", 1_610_612_736_000, 1_610_612_736),
        ("1.1Gi", 1_181_116_006_400, 1_181_116_007),
        ("1181116006400m", 1_181_116_006_400, 1_181_116_007),
        ("1E", i64::MAX, 1_000_000_000_000_000_000),
        ("1E3", 1_000_000, 1000),
        ("12e-1", 1200, 2),
        ("1e+2", 100_000, 100),
        ("7Ei", i64::MAX, 7 << 60),
        ("1e-2000000000", 1, 1),
        ("0e2000000000", 0, 0),
        ("1.000000000000000000000000000000000000000000000001Ki", 1_024_001, 1025),
    ];
    for (text, millicores, bytes) in table {
        let quantity = parse(text).unwrap();
        assert_eq!((quantity.millicores().0, quantity.bytes().0), (millicores, bytes), "{text}");
    }
}

#[test]
fn what_kubernetes_refuses_is_refused() {
    for text in [
        "", ".", "1K", "1gi", "1GB", "1 Gi", " 1", "1e1.5", "1e", "Gi", "1.2.3", "--1", "1,5",
        "0x10", "NaN", "１",
    ] {
        assert!(matches!(parse(text), Err(QuantityError::Malformed(_))), "{text}");
    }
    assert!(matches!(parse("-1m"), Err(QuantityError::Negative(_))));
    for text in ["8Ei", "9223372036854775808", "1e2000000000"] {
        assert!(matches!(parse(text), Err(QuantityError::TooLarge(_))), "{text}");
    }
}

#[test]
fn amounts_are_shown_in_their_shortest_exact_form() {
    let shown =
        [0, 1000, 1024, 128 << 20, 500_000_000_000, 1_181_116_007].map(|n| Bytes(n).to_string());
    assert_eq!(shown, ["0", "1k", "1Ki", "128Mi", "500G", "1181116007"]);
    assert_eq!(Bytes(1_181_116_007).readable(), "1.1Gi");
    assert_eq!([2000, 1500].map(|n| Millicores(n).to_string()), ["2", "1500m"]);
}

/// Each suffix, as a fraction.
const SUFFIXES: [(&str, u128, u128); 13] = [
    ("n", 1, 1_000_000_000),
    ("u", 1, 1_000_000),
    ("m", 1, 1000),
    ("", 1, 1),
    ("k", 1000, 1),
    ("M", 1_000_000, 1),
    ("G", 1_000_000_000, 1),
    ("Ki", 1 << 10, 1),
    ("Mi", 1 << 20, 1),
    ("Gi", 1 << 30, 1),
    ("Ti", 1 << 40, 1),
    ("e4", 10_000, 1),
    ("E-2", 1, 100),
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_quantity_is_its_exact_value_rounded_up(
        whole in 0_u128..5000,
        fraction in 0_u128..1_000_000,
        (suffix, times, over) in prop::sample::select(&SUFFIXES[..]),
    ) {
        let quantity = parse(&format!("{whole}.{fraction:06}{suffix}")).unwrap();
        let (numerator, denominator) = ((whole * 1_000_000 + fraction) * times, 1_000_000 * over);
        prop_assert_eq!(quantity.bytes().0 as u128, numerator.div_ceil(denominator));
        prop_assert_eq!(quantity.millicores().0 as u128, (numerator * 1000).div_ceil(denominator));
    }

    #[test]
    fn what_is_shown_parses_back(count in 0_i64..1 << 20, unit in prop::sample::select(&[1, 1000, 1 << 10, 1_000_000, 1 << 40][..])) {
        let amount = count * unit;
        prop_assert_eq!(parse(&Bytes(amount).to_string()).unwrap().bytes(), Bytes(amount));
        prop_assert_eq!(parse(&Millicores(amount).to_string()).unwrap().millicores(), Millicores(amount));
    }

    #[test]
    fn any_text_is_either_in_range_or_refused(text in r"[-+]?[0-9.]{0,45}[eEKMGimé ]{0,2}-?[0-9]{0,11}") {
        prop_assert!(!parse(&text).is_ok_and(|quantity| quantity > Quantity::MAX));
    }
}
