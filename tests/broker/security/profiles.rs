//! Who may see a profile, and the users' names in it.

use super::{assert_refused, guarded_broker, log_in, run_as, sasl_properties};
use crate::monitoring::{admin_of, get};
use crate::support::{Batch, now, wait_until};

#[test]
fn users_are_named_only_to_a_client_that_may_describe_the_cluster() {
    let broker = guarded_broker();
    let profile = |user| {
        let properties = sasl_properties("SASL_PLAINTEXT", "PLAIN", user, "secret");
        run_as(&broker, &properties, "profile --since 10m --by user", "")
    };
    let mut client = log_in(&broker, "admin");
    let partition = client.new_partition(&[]);
    client.produce(&partition, &Batch::of(["a"]));
    wait_until("the user is listed", || {
        profile("admin").is_ok_and(|table| table.contains("  admin "))
    });
    assert_refused(profile("app"), "needs the right to describe the cluster");

    for path in ["/snapshot".into(), format!("/history?from=0&to={}", now())] {
        let (status, body) = get(admin_of(&broker), &path);
        assert!(status == 200 && body.contains("client_id"), "{body}");
        assert!(!body.contains("admin"), "{body}");
    }
}
