use std::prelude::rust_2024::*;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::auth::Challenge;

#[test]
fn the_bearer_challenge_is_found_however_it_is_written() {
    let expected = Challenge {
        error: None,
        scope: "a b".into(),
        resource_metadata: Some("https://x/y?z=1".into()),
    };
    for header in [
        r#"Bearer scope="a b", resource_metadata="https://x/y?z=1""#,
        r#"bearer  SCOPE = "b  a" ,,resource_metadata=https://x/y?z=1"#,
        r#"Bearer scope="\a b" resource_metadata="https://x/y?z=1"#,
        r#"Basic realm="Bearer error=\"x\", ", Bearer scope="a b",resource_metadata="https://x/y?z=1""#,
        r#"Negotiate YQ==, Other YWI=, Bearer scope="a b", resource_metadata="https://x/y?z=1""#,
        r#"Bearer scope="a b", resource_metadata="https://x/y?z=1", DPoP error="x", scope="c""#,
    ] {
        assert_eq!(Challenge::parse(header), expected, "{header}");
    }
    assert_eq!(Challenge::parse(r#"Basic scope="a""#), Challenge::default());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_header_parses_and_is_written_as_plain_ascii(text in "(Bearer|scope|error|[=,\"\\\\ \té\n]|a)*") {
        let challenge = Challenge::parse(&text);
        let written = challenge.to_string();
        prop_assert!(written.bytes().all(|byte| matches!(byte, b' '..=b'~')));
        prop_assert_eq!(Challenge::parse(&written).error.is_some(), challenge.error.is_some());
    }
}
