//! A classic consumer that rebalances as real ones do, to play beside [`Native`] ones.

use super::*;

#[derive(Default)]
enum Phase {
    #[default]
    MustJoin,
    Joining(Receiver<JoinGroupResponse>),
    MustSync(JoinGroupResponse),
    Syncing(Receiver<SyncGroupResponse>),
    Reading,
}

/// It subscribes to topic `a`.
#[derive(Default)]
pub struct ClassicClient {
    pub id: String,
    pub instance_id: Option<String>,
    /// An eager one lets go of everything before it joins.
    pub is_eager: bool,
    pub generation: i32,
    pub owned: BTreeSet<i32>,
    /// How often it was told that its partitions are no longer its own.
    pub losses: usize,
    phase: Phase,
}

impl ClassicClient {
    pub fn new(is_eager: bool) -> Self {
        Self {
            is_eager,
            ..Self::default()
        }
    }

    /// Sends its next request, or looks for the answer to its last.
    pub fn act(&mut self, world: &mut World) {
        self.phase = match std::mem::take(&mut self.phase) {
            Phase::MustJoin => Phase::Joining(self.join(world)),
            Phase::Joining(mut answer) => match answer.try_recv() {
                Ok(None) => Phase::Joining(answer),
                Ok(Some(joined)) => {
                    self.id.clone_from(&joined.member_id);
                    self.after(joined.error_code, Phase::MustSync(joined))
                }
                Err(_) => Phase::MustJoin,
            },
            Phase::MustSync(joined) => {
                self.generation = joined.generation_id;
                let request = SyncGroupRequest {
                    assignments: lead(&joined, world),
                    ..sync_request(&joined)
                };
                Phase::Syncing((world.coordinator).sync(&request, &world.topics, world.now))
            }
            Phase::Syncing(mut answer) => match answer.try_recv() {
                Ok(None) => Phase::Syncing(answer),
                Ok(Some(synced)) if synced.error_code.is_error() => {
                    self.after(synced.error_code, Phase::MustJoin)
                }
                Ok(Some(synced)) => self.take(&synced.assignment),
                Err(_) => Phase::MustJoin,
            },
            Phase::Reading => {
                let member = JoinGroupResponse {
                    member_id: self.id.clone(),
                    generation_id: self.generation,
                    ..Default::default()
                };
                self.after(world.heartbeat(&member), Phase::Reading)
            }
        };
    }

    fn join(&mut self, world: &mut World) -> Receiver<JoinGroupResponse> {
        if self.is_eager {
            self.owned.clear();
        }
        let mut request = join_request(&self.id, self.instance_id.as_deref());
        request.protocols[0].metadata = write_consumer_protocol(&ConsumerProtocolSubscription {
            topics: vec!["a".into()],
            owned_partitions: of_a(self.owned.iter().copied()),
            ..Default::default()
        });
        world.join(9, &request)
    }

    fn take(&mut self, assignment: &Bytes) -> Phase {
        let given: ConsumerProtocolAssignment = read_consumer_protocol(assignment).unwrap();
        let given = given.assigned_partitions.into_iter();
        let old = std::mem::replace(
            &mut self.owned,
            given.flat_map(|it| it.partitions).collect(),
        );
        match old.is_subset(&self.owned) {
            true => Phase::Reading,
            false => Phase::MustJoin,
        }
    }

    fn after(&mut self, error: ErrorCode, success: Phase) -> Phase {
        match error {
            ErrorCode::NONE => return success,
            ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::MEMBER_ID_REQUIRED => {}
            ErrorCode::ILLEGAL_GENERATION | ErrorCode::UNKNOWN_MEMBER_ID => {
                self.losses += 1;
                self.owned.clear();
                if error == ErrorCode::UNKNOWN_MEMBER_ID {
                    self.id.clear();
                }
            }
            other => panic!("a classic member was told {other}"),
        }
        Phase::MustJoin
    }
}

/// Deals the partitions in turn, but holds back each until its owner has let go.
fn lead(joined: &JoinGroupResponse, world: &World) -> Vec<SyncGroupRequestAssignment> {
    let owned_by = |member: &JoinGroupResponseMember| {
        let given: ConsumerProtocolSubscription = read_consumer_protocol(&member.metadata).unwrap();
        BTreeSet::from_iter(
            given
                .owned_partitions
                .into_iter()
                .flat_map(|it| it.partitions),
        )
    };
    let all_owned: BTreeSet<_> = joined.members.iter().flat_map(owned_by).collect();
    let assign = |(member, first): (&JoinGroupResponseMember, i32)| {
        let share = (first..world.topics.1[&A] as i32).step_by(joined.members.len());
        let free = share.filter(|it| owned_by(member).contains(it) || !all_owned.contains(it));
        SyncGroupRequestAssignment {
            member_id: member.member_id.clone(),
            assignment: write_consumer_protocol(&ConsumerProtocolAssignment {
                assigned_partitions: of_a(free),
                user_data: None,
            }),
        }
    };
    joined.members.iter().zip(0..).map(assign).collect()
}

fn of_a(partitions: impl Iterator<Item = i32>) -> Vec<ConsumerProtocolTopic> {
    vec![ConsumerProtocolTopic {
        topic: "a".into(),
        partitions: partitions.collect(),
    }]
}

/// Lets everyone take turns for `seconds`, several times a second.
pub fn play(
    world: &mut World,
    seconds: u64,
    natives: &mut [Native],
    classics: &mut [ClassicClient],
) {
    for _ in 0..seconds * 2 {
        for native in &mut *natives {
            match native.beat(world) {
                Ok(()) => native.let_go(),
                Err(_) => native.start_over(),
            }
        }
        for _ in 0..2 {
            classics.iter_mut().for_each(|classic| classic.act(world));
        }
        world.pass(500);
    }
}
