//! A consumer's pattern reveals no topic that it may not describe.

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::*;

use super::{guarded_broker, log_in};
use crate::support::client::text;
use crate::support::consumer::Consumer;
use crate::support::{Client, wait_until};

const TOPIC: i8 = 2;
const GROUP: i8 = 3;

fn allow_reading(admin: &mut Client, resource_type: i8, name: &str) {
    let creation = AclCreation::default()
        .with_resource_type(resource_type)
        .with_resource_name(text(name))
        .with_principal(text("User:app"))
        .with_host(text("*"))
        .with_operation(3)
        .with_permission_type(3);
    let request = CreateAclsRequest::default().with_creations(vec![creation]);
    assert_eq!(admin.call(3, &request).results[0].error_code, 0);
}

#[test]
fn a_pattern_follows_the_topics_that_its_member_may_describe() {
    let broker = guarded_broker();
    let admin = &mut log_in(&broker, "admin");
    let [open, secret] = ["t-open", "t-secret"].map(|name| admin.create_topic(name, 1, &[]));
    allow_reading(admin, GROUP, "g");
    allow_reading(admin, TOPIC, "t-open");
    allow_reading(admin, TOPIC, "t-later");
    admin.call(3, &FindCoordinatorRequest::default().with_key(text("g")));
    let mut member = Consumer::new(log_in(&broker, "app"), "g", "one", &open);
    member.request.subscribed_topic_names = Some(Vec::new());
    member.request.subscribed_topic_regex = Some(text("t-.*"));
    wait_until("the group is loaded", || member.beat().is_ok());
    assert_eq!(member.owned(), [(open.id, 0)]);

    let later = admin.create_topic("t-later", 1, &[]);
    admin.delete_topic(&open);
    wait_until("the pattern is matched again", || {
        member.beat().unwrap();
        member.owned() == [(later.id, 0)]
    });

    let mut privileged = Consumer::new(log_in(&broker, "admin"), "g", "two", &secret);
    wait_until("the secret topic is assigned", || {
        privileged.beat().unwrap();
        privileged.owned() == [(secret.id, 0)]
    });
    let describe = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text("g")]);
    let described = member.client.call(1, &describe).groups.remove(0);
    assert_eq!((described.error_code, described.members.len()), (29, 0));
}
